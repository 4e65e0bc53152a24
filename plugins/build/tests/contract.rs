//! No build reads the draft worlds, so this keeps them valid.

#[test]
fn the_draft_worlds_resolve_against_the_released_contract() {
    let wit = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../wit");
    let mut resolve = wit_parser::Resolve::default();
    for folder in ["0.1.1", "draft"] {
        resolve.push_dir(wit.join(folder)).unwrap();
    }
    let mut worlds: Vec<_> = resolve.worlds.iter().map(|(_, world)| world.name.as_str()).collect();
    worlds.sort();
    assert_eq!(worlds, ["enricher", "lake-sink", "parser", "sink", "socket-sink", "source"]);
}
