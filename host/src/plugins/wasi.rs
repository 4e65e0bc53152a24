//! As much of WASI 0.2 as the runtimes of other languages need: clocks, randomness, and standard
//! output and error as log messages. There are no files, sockets, arguments or environment.
//!
//! Each import is answered by its name and in its own type, so every 0.2 version links. Resources
//! carry no state: a stream leads to the log, and a pollable is always ready.

use wasmtime::component::types::{ComponentFunc, ComponentItem, Type};
use wasmtime::component::{Component, Linker, Resource, ResourceType, Val};
use wasmtime::{Result, StoreContextMut, bail, ensure};

use super::sandbox::Sandbox;
use crate::clock;

const RANDOM_BYTES_MAX: u64 = 64 << 10;
const WRITE_BYTES: u64 = 4096;

struct Handle;

pub fn add_to_linker<T: Send + 'static>(linker: &mut Linker<Sandbox<T>>, component: &Component) -> Result<()> {
    let (engine, outline) = (component.engine(), component.component_type());
    for (name, import) in outline.imports(engine).filter(|(name, _)| name.starts_with("wasi:")) {
        let ComponentItem::ComponentInstance(interface) = import.ty else { continue };
        let (mut instance, bare) = (linker.instance(name)?, name.split('@').next().unwrap_or(name));
        for (item, export) in interface.exports(engine) {
            let (interface, function) = (bare.to_owned(), item.to_owned());
            match export.ty {
                ComponentItem::Resource(_) => instance.resource(item, ResourceType::host::<Handle>(), |_, _| Ok(()))?,
                ComponentItem::ComponentFunc(_) => {
                    instance.func_new(item, move |mut store, signature, parameters, results| {
                        let answer = answer(&mut store, (&interface, &function), &signature, parameters)?;
                        results.iter_mut().zip(answer).for_each(|(result, answer)| *result = answer);
                        release(&mut store, parameters)
                    })?
                }
                _ => {}
            }
        }
    }
    Ok(())
}

/// A call must give back the handles that it has borrowed.
fn release<T>(store: &mut StoreContextMut<'_, T>, values: &[Val]) -> Result<()> {
    values.iter().try_for_each(|value| match value {
        Val::Resource(handle) => handle.try_into_resource::<Handle>(&mut *store).map(drop),
        Val::List(items) => release(store, items),
        _ => Ok(()),
    })
}

fn answer<T>(
    store: &mut StoreContextMut<'_, Sandbox<T>>,
    name: (&str, &str),
    signature: &ComponentFunc,
    parameters: &[Val],
) -> Result<Option<Val>> {
    let date = |us: u64| {
        Val::Record(vec![
            ("seconds".into(), Val::U64(us / 1_000_000)),
            ("nanoseconds".into(), Val::U32((us % 1_000_000) as u32 * 1000)),
        ])
    };
    let done = |value: Option<Val>| Val::Result(Ok(value.map(Box::new)));
    let failed = |error: Val| Val::Result(Err(Some(Box::new(error))));
    let function = name.1.rsplit('.').next().unwrap_or_default();
    Ok(Some(match (name.0, function, parameters, signature.results().next()) {
        ("wasi:cli/exit", ..) => bail!("it ended itself"),
        (.., None) => return Ok(None),
        ("wasi:clocks/wall-clock", "now", ..) => date(edgebus_zones::now_us().max(0) as u64),
        ("wasi:clocks/wall-clock", "resolution", ..) => date(1),
        ("wasi:clocks/monotonic-clock", "now", ..) => Val::U64(clock::running().as_nanos() as u64),
        ("wasi:clocks/monotonic-clock", "resolution", ..) => Val::U64(1),
        (_, "get-random-u64" | "get-insecure-random-u64", ..) => Val::U64(clock::random()),
        (_, "insecure-seed", ..) => Val::Tuple(vec![Val::U64(clock::random()), Val::U64(clock::random())]),
        (_, "get-random-bytes" | "get-insecure-random-bytes", &[Val::U64(count)], _) => {
            ensure!(count <= RANDOM_BYTES_MAX, "it asked for more than {RANDOM_BYTES_MAX} random bytes");
            Val::List(clock::random_bytes(count as usize).into_iter().map(Val::U8).collect())
        }
        ("wasi:io/poll", "ready", ..) => Val::Bool(true),
        ("wasi:io/poll", "poll", [Val::List(pollables)], _) => {
            Val::List((0..pollables.len() as u32).map(Val::U32).collect())
        }
        ("wasi:io/streams", "check-write", ..) => done(Some(Val::U64(WRITE_BYTES))),
        ("wasi:io/streams", "write" | "blocking-write-and-flush", [_, Val::List(bytes)], _) => {
            store
                .data_mut()
                .print(bytes.iter().filter_map(|byte| if let Val::U8(byte) = byte { Some(*byte) } else { None }));
            done(None)
        }
        ("wasi:io/streams", "flush" | "blocking-flush", ..) => done(None),
        ("wasi:io/streams", .., Some(Type::Result(_))) => failed(Val::Variant("closed".into(), None)),
        (.., Some(Type::Own(_))) => Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(store)?),
        (.., Some(Type::List(_))) => Val::List(Vec::new()),
        (.., Some(Type::Option(_))) => Val::Option(None),
        (interface, .., Some(Type::Result(_))) if interface.starts_with("wasi:sockets/") => {
            failed(Val::Enum("access-denied".into()))
        }
        (interface, function, ..) => bail!("it called {function} of {interface}, which plugins do not get"),
    }))
}
