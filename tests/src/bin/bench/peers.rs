//! The same job for each collector: tail, parse, add a label, buffer on disk with checksums and
//! saved offsets, and post JSON arrays.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use edgebus_tests::collector::{Process, command};
use edgebus_tests::site::Site;

use crate::Options;
use crate::drain::Job;
use crate::work::{Edgebus, FluentBit, Work};

pub enum Racer {
    Edgebus,
    FluentBit(PathBuf),
    Vector(PathBuf),
}

impl Racer {
    /// edgebus comes first.
    pub fn all_for(job: &Job, options: &Options) -> Vec<Racer> {
        let vector = options.vector.clone().filter(|_| job.work.vector.is_some());
        let peers = [options.fluent_bit.clone().map(Racer::FluentBit), vector.map(Racer::Vector)];
        [Racer::Edgebus].into_iter().chain(peers.into_iter().flatten()).collect()
    }

    pub fn name(&self) -> &'static str {
        match self {
            Racer::Edgebus => "edgebus",
            Racer::FluentBit(_) => "Fluent Bit",
            Racer::Vector(_) => "Vector",
        }
    }

    /// With TLS, the CA is the site's `ca.pem`.
    pub fn start(&self, site: &Site, receiver: SocketAddr, job: &Job) -> Result<Process> {
        let mut command = self.prepare(site, receiver, job)?;
        Ok(if matches!(self, Racer::Edgebus) { site.start_with(&mut command) } else { site.launch(&mut command) })
    }

    fn prepare(&self, site: &Site, receiver: SocketAddr, &Job { ref work, gzip, tls, .. }: &Job) -> Result<Command> {
        let [logs, state, ca] = ["logs", "state", "ca.pem"].map(|name| site.path(name).display().to_string());
        let (url, compression) =
            (format!("{}://{receiver}/logbus", if tls { "https" } else { "http" }), if gzip { "gzip" } else { "none" });
        let when = |condition, line: String| if condition { line } else { String::new() };
        let Work { edgebus, fluent_bit, vector, .. } = work;
        fs::create_dir(&state)?;
        let (binary, name, config) = match self {
            Racer::Edgebus => {
                let (name, config) = match edgebus {
                    None => (
                        "logBus.conf",
                        format!(
                            "APPID=bench\nTAIL_FILE=logs/*.log\nPUSH_URL={url}\nLABELS=site edge7\nCOMPRESS_FORMAT={compression}\n"
                        ),
                    ),
                    Some(Edgebus { source, parser }) => (
                        "edgebus.toml",
                        format!(
                            "[app.bench.source.files]\npaths = ['logs/*.log']\n{source}\n[app.bench.parser]\n{parser}\n\
                         [[app.bench.enricher]]\nuse = 'labels'\nlabels.site = 'edge7'\n\
                         [app.bench.sink.te]\nuse = 'receiver'\nurl = '{url}'\ncompression = '{compression}'\nte_format = false\n"
                        ),
                    ),
                };
                site.write_config(name, &config);
                let mut edgebus = site.command("run");
                edgebus.envs(tls.then_some(("SSL_CERT_FILE", ca)));
                return Ok(edgebus);
            }
            Racer::FluentBit(binary) => {
                let (FluentBit { parser, input, .. }, date_key) = (fluent_bit, fluent_bit.date_key.unwrap_or("false"));
                fs::write(site.path("parsers.conf"), format!("[PARSER]\n name lines\n{parser}"))?;
                let options =
                    when(gzip, " compress gzip\n".to_owned()) + &when(tls, format!(" tls on\n tls.ca_file {ca}\n"));
                let config = format!(
                    "[SERVICE]\n flush 1\n log_level warn\n parsers_file parsers.conf\n storage.path {state}\n storage.checksum on\n\
                     [INPUT]\n name tail\n path {logs}/*.log\n read_from_head on\n refresh_interval 1\n\
                     \x20buffer_chunk_size 262144\n buffer_max_size 262144\n db {state}/tail.db\n db.locking on\n storage.type filesystem\n{input}\
                     [FILTER]\n name record_modifier\n match *\n record site edge7\n\
                     [OUTPUT]\n name http\n match *\n host {}\n port {}\n uri /logbus\n format json\n json_date_key {date_key}\n\
                     \x20json_date_format java_sql_timestamp\n log_response_payload off\n retry_limit no_limits\n{options}",
                    receiver.ip(),
                    receiver.port()
                );
                (binary, "fluent-bit.conf", config)
            }
            Racer::Vector(binary) => {
                let vector = vector.as_deref().context("this job has no program for Vector")?;
                let trust = when(tls, format!("tls.ca_file = '{ca}'\n"));
                let config = format!(
                    "data_dir = '{state}'\nhealthchecks.enabled = false\n\
                     [sources.files]\ntype = 'file'\ninclude = ['{logs}/*.log']\nmax_read_bytes = 262144\n\
                     [transforms.label]\ntype = 'remap'\ninputs = ['files']\n\
                     source = '''\n{vector}\n.site = \"edge7\"\n'''\n\
                     [sinks.out]\ntype = 'http'\ninputs = ['label']\nuri = '{url}'\ncompression = '{compression}'\nencoding.codec = 'json'\n\
                     batch.timeout_secs = 1\nbatch.max_bytes = 2000000\nrequest.concurrency = 4\nacknowledgements.enabled = true\n\
                     buffer.type = 'disk'\nbuffer.max_size = 4294967296\n{trust}"
                );
                (binary, "vector.toml", config)
            }
        };
        fs::write(site.path(name), config)?;
        let mut peer = command(binary);
        peer.arg("--config").arg(site.path(name));
        Ok(peer)
    }
}
