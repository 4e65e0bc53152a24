//! The paths through Kafka and Flume's Avro RPC, with real brokers and a real HDFS.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use edgebus_tests::dialogue::installed;
use edgebus_tests::flume::{Client, Status};
use edgebus_tests::hdfs::Hdfs;
use edgebus_tests::kafka::Kafka;
use edgebus_tests::pause_ms;
use edgebus_tests::receiver::Receiver;
use edgebus_tests::server::free_port;
use edgebus_tests::site::Site;
use edgebus_tests::workload::Workload;

use crate::drain::{Job, Run, backlog, drain, link, measure, middle};
use crate::peers::Racer;
use crate::tally::Tally;
use crate::{Options, mib};

const PARTITIONS: u32 = 12;
const LABEL: &str = "[[app.bench.enricher]]\nuse = 'labels'\nlabels.site = 'edge7'\n";
/// What Flume's own clients and sinks send in a call by default.
const EVENTS_PER_CALL: usize = 100;

type Case<'a> = (String, Box<dyn Fn(usize) -> Result<Run> + 'a>);

/// Runs the cases in turns, and shows each one's middle run beside the first case's.
fn compare(title: &str, records: u64, rounds: usize, cases: &[Case<'_>]) -> Result<()> {
    let mut runs = Vec::from_iter(cases.iter().map(|_| Vec::new()));
    for round in 0..rounds.max(1) {
        for ((_, case), runs) in cases.iter().zip(&mut runs) {
            runs.push(case(round)?);
        }
    }
    let runs: Vec<_> = runs.into_iter().map(|runs| middle(runs, |run| run.cpu)).collect();
    println!("\n{title}: {records} records");
    println!("{:28}{:>16}{:>12}{:>14}{:>16}", "", "records/CPU-s", "records/s", "peak RSS MiB", "to the first");
    for ((name, _), Run { cpu, wall, peak_rss_kib, .. }) in cases.iter().zip(&runs) {
        let [per_cpu, per_wall] = [cpu, wall].map(|time| records as f64 / time.as_secs_f64());
        let (rss, ratio) = (mib(*peak_rss_kib), runs[0].cpu.div_duration_f64(*cpu));
        println!("{name:28}{per_cpu:>16.0}{per_wall:>12.0}{rss:>14.1}{ratio:>15.2}x");
    }
    Ok(())
}

pub fn kafka(job: &Job, options: &Options) -> Result<()> {
    let (kafka, records, backlog) = (&Kafka::start(), options.records, backlog(job, options.records)?);
    let (backlog, file) = (backlog.path(), backlog.path().join("backlog-0.log"));
    let mut cases: Vec<Case<'_>> =
        vec![("file to receiver".to_owned(), Box::new(|_| drain(&Racer::Edgebus, job, backlog, records)))];
    for codec in ["none", "lz4"] {
        kafka.ask(&format!("topic {codec} {PARTITIONS}"));
        kafka.ask(&format!("produce {codec} {} compression.type={codec}", file.display()));
        cases.push((
            format!("Kafka to receiver, {codec}"),
            Box::new(move |round| from_kafka(kafka, codec, round, records)),
        ));
        cases.push((
            format!("file to Kafka, {codec}"),
            Box::new(move |round| to_kafka(kafka, codec, round, backlog, records)),
        ));
    }
    compare("kafka", records, options.runs, &cases)
}

fn from_kafka(kafka: &Kafka, topic: &str, round: usize, records: u64) -> Result<Run> {
    let (site, tally) = (Site::with(Receiver::start()), Tally::start(None));
    let (servers, receiver) = (kafka.servers(), tally.server.address);
    let config = format!(
        "[app.bench.source.bus]\nuse = 'kafka'\nservers = '{servers}'\ntopics = '{topic}'\ngroup = '{topic}{round}'\n\
         {LABEL}[app.bench.sink.te]\nuse = 'receiver'\nurl = 'http://{receiver}/logbus'\n"
    );
    site.write_config("edgebus.toml", &config);
    site.run("pause").says(0, &[]);
    let mut collector = site.start();
    collector.await_log("assigns it");
    ensure!(tally.records() == 0, "it does not start paused");
    let resume = || {
        site.run("resume").says(0, &[]);
        Ok(())
    };
    let run = measure(&mut collector, resume, || tally.records(), records)?;
    ensure!(tally.is_exactly(records), "edgebus lost, repeated or did not label some records");
    Ok(run)
}

fn to_kafka(kafka: &Kafka, codec: &str, round: usize, backlog: &Path, records: u64) -> Result<Run> {
    let (site, servers, topic) = (Site::with(Receiver::start()), kafka.servers(), format!("out-{codec}{round}"));
    kafka.ask(&format!("topic {topic} {PARTITIONS} file.delete.delay.ms=0"));
    let config = format!(
        "[app.bench.source.logs]\npaths = ['logs/*']\n{LABEL}[app.bench.sink.bus]\nuse = 'kafka'\n\
         servers = '{servers}'\ntopic = '{topic}'\nkey_field = '#account_id'\ncompression = '{codec}'\n"
    );
    site.write_config("edgebus.toml", &config);
    let stored = || {
        pause_ms(50);
        kafka.ask(&format!("stored {topic} {PARTITIONS}"))[0].parse().unwrap_or(0)
    };
    let mut collector = site.start();
    let run = measure(&mut collector, || link(backlog, &site), stored, records)?;
    collector.stop();
    ensure!(stored() == records, "edgebus repeated some records");
    kafka.ask(&format!("drop {topic}"));
    Ok(run)
}

pub fn flume(options: &Options) -> Result<()> {
    let (hdfs, records, mut text) = (&Hdfs::start(), options.records / 5, Vec::new());
    Workload::new(true).write(&mut text, records)?;
    let lines: Vec<_> = str::from_utf8(&text)?.split_inclusive('\n').collect();
    let calls: &Vec<_> = &lines.chunks(EVENTS_PER_CALL).map(<[&str]>::concat).collect();
    let case = |name: &'static str, prepare: fn(&Site, &Hdfs, &str, u16) -> Result<Command>| -> Case<'_> {
        let run = move |round| {
            let (site, port, folder) = (Site::with(Receiver::start()), free_port(), format!("/{name}{round}"));
            let mut collector = site.launch(&mut prepare(&site, hdfs, &folder, port)?);
            let mut client = Client::connect(port);
            let mut send = || {
                calls.iter().try_for_each(|call| {
                    ensure!(
                        client.append(&[("timestamp", "1773478800000")], call)? == Status::Ok,
                        "{name} fails a call"
                    );
                    Ok(())
                })
            };
            let stored = counter(hdfs, &folder);
            // The first pass warms up the JVM.
            measure(&mut collector, &mut send, &stored, records)?;
            let run = measure(&mut collector, &mut send, &stored, 2 * records)?;
            ensure!(stored() == 2 * records, "{name} repeated some records");
            Ok(run)
        };
        (name.to_owned(), Box::new(run))
    };
    compare("flume", records, options.runs, &[case("Flume", flume_agent), case("edgebus", edgebus_agent)])
}

/// Counts the records of each finished file once, with Hadoop's reader.
fn counter(hdfs: &Hdfs, folder: &str) -> impl Fn() -> u64 {
    let counts = std::cell::RefCell::new(std::collections::BTreeMap::new());
    move || {
        pause_ms(200);
        let finished = hdfs.files("/").into_iter().filter(|path| path.starts_with(folder) && !path.contains("/."));
        let count = |path: &String| hdfs.ask(&format!("records {path}")).len() as u64;
        finished.map(|path| *counts.borrow_mut().entry(path).or_insert_with_key(count)).sum()
    }
}

fn edgebus_agent(site: &Site, hdfs: &Hdfs, folder: &str, port: u16) -> Result<Command> {
    let config = format!(
        "[app.bench.source.avro]\nuse = 'flume'\nlisten = {port}\n[app.bench.parser]\nuse = 'raw'\n\
         [app.bench.sink.hadoop]\nuse = 'hdfs'\nurl = '{}'\nfield = 'message'\ninterval = '3s'\n",
        hdfs.url(folder)
    );
    site.write_config("edgebus.toml", &config);
    Ok(site.command("run"))
}

/// With the optimising compiler, and with batches and files far larger than its defaults.
fn flume_agent(site: &Site, hdfs: &Hdfs, folder: &str, port: u16) -> Result<Command> {
    let settings = format!(
        "sources=r channels=c sinks=k sources.r.type=avro sources.r.bind=127.0.0.1 sources.r.port={port} \
         sources.r.channels=c channels.c.type=file channels.c.checkpointDir=checkpoint channels.c.dataDirs=data \
         sinks.k.type=hdfs sinks.k.channel=c sinks.k.hdfs.path=hdfs://127.0.0.1:{}{folder} sinks.k.hdfs.inUsePrefix=. \
         sinks.k.hdfs.rollInterval=3 sinks.k.hdfs.rollSize=0 sinks.k.hdfs.rollCount=0 sinks.k.hdfs.batchSize=1000 \
         sinks.k.hdfs.minBlockReplicas=1",
        hdfs.namenodes[0].rpc
    );
    fs::write(
        site.path("agent.properties"),
        settings.split(' ').map(|line| format!("a.{line}\n")).collect::<String>(),
    )?;
    let mut agent = Command::new("java");
    let classpath = [installed("EDGEBUS_FLUME_CLASSPATH"), installed("EDGEBUS_HADOOP_CLASSPATH")].join(":");
    agent.args(["-Xmx256m", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", &classpath]);
    agent.args(["org.apache.flume.node.Application", "--name", "a", "--conf-file", "agent.properties"]);
    agent.current_dir(site.path(""));
    Ok(agent)
}
