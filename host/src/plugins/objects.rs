//! The contract's `objects`: what one attempt of a sink keeps on the host.

use std::io;

use wasmtime::{Result, format_err};

use super::bindings::objects;
use super::network::Network;
use super::sandbox::Sandbox;
use super::sink::PLAN_BYTES_MAX;
use super::spool::Spool;

pub type SavePlan = Box<dyn FnMut(Vec<u8>) -> io::Result<()> + Send>;

#[derive(Default)]
pub struct Objects {
    spool: Option<Spool>,
    pub arrival_us: i64,
    /// Only during `finish`.
    pub save_plan: Option<SavePlan>,
    pub spread: Option<f64>,
}

impl Network {
    fn with_spool<T>(&mut self, work: impl FnOnce(&mut Spool) -> io::Result<T>) -> Result<Result<T, String>> {
        let spill = self.spill.as_ref().ok_or_else(|| format_err!("it used the spool while reading its settings"))?;
        let spool = match &mut self.objects.spool {
            Some(spool) => Ok(spool),
            none => spill.take().map(|file| none.insert(Spool::new(file))),
        };
        Ok(spool.and_then(work).map_err(|error| format!("cannot sort the batch on disk: {error}")))
    }
}

impl objects::Host for Sandbox<Network> {
    fn arrival_us(&mut self) -> Result<i64> {
        Ok(self.world.objects.arrival_us)
    }

    fn is_preview(&mut self) -> Result<bool> {
        Ok(self.world.rehearsed.is_some())
    }

    fn spool_add(&mut self, key: String, piece: Vec<u8>, records: u32) -> Result<Result<(), String>> {
        self.world.with_spool(|spool| spool.add(key, piece, records))
    }

    fn spool_next(&mut self) -> Result<Result<Option<objects::Group>, String>> {
        let group = self.world.with_spool(Spool::next_group)?;
        self.renew_if(matches!(group, Ok(Some(_))));
        Ok(group.map(|group| group.map(|(key, records, bytes)| objects::Group { key, records, bytes })))
    }

    fn spool_read(&mut self) -> Result<Result<Option<Vec<u8>>, String>> {
        let piece = self.world.with_spool(Spool::read)?;
        self.renew_if(matches!(piece, Ok(Some(_))));
        Ok(piece)
    }

    fn save_plan(&mut self, plan: Vec<u8>) -> Result<Result<(), String>> {
        let save =
            self.world.objects.save_plan.as_mut().ok_or_else(|| format_err!("it saved a plan outside of `finish`"))?;
        wasmtime::ensure!(plan.len() <= PLAN_BYTES_MAX, "its plan is longer than {PLAN_BYTES_MAX} bytes");
        let saved = save(plan).map_err(|error| format!("cannot store the batch's progress: {error}"));
        self.has_waited = true;
        Ok(saved)
    }

    fn set_spread(&mut self, factor: f64) -> Result<()> {
        self.world.objects.spread = Some(factor.max(1.0));
        Ok(())
    }
}

impl Sandbox<Network> {
    /// The spool ends, so this cannot keep a guest running for ever.
    fn renew_if(&mut self, has_moved_on: bool) {
        self.epochs *= u32::from(!has_moved_on);
    }
}
