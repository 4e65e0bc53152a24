//! Real Kafka brokers on loopback, and their own clients: `tests/kafka/Clients.java` and kcat.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Mutex, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use tempfile::{NamedTempFile, TempDir};

use crate::certificates::Identity;
use crate::collector::Process;
use crate::eventually;
use crate::java::{Dialogue, compile, installed, java};
use crate::server::free_port;

pub const USER: &str = "edge";
pub const PASSWORD: &str = "correct-horse";
/// What the listener `NAMED` advertises. Only `hosts` can make anything of it.
pub const ADVERTISED: &str = "broker.invalid:9092";
const LISTENERS: [&str; 5] = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL", "NAMED"];
/// The session timeouts are short, and no message grows too old.
const SETTINGS: &str = "offsets.topic.replication.factor=1\noffsets.topic.num.partitions=1\nlog.retention.ms=-1\n\
    group.min.session.timeout.ms=3000\nlog.cleaner.dedupe.buffer.size=4000000\nlog.index.size.max.bytes=1000000\n";

/// A message, as Java's consumer has read it. What it lacks is empty.
#[derive(Debug)]
pub struct Consumed {
    pub partition: u32,
    pub key: String,
    pub id: String,
    pub value: String,
}

/// Ended when it is dropped.
pub struct Kafka {
    /// By the name of their settings file.
    servers: Mutex<BTreeMap<&'static str, Process>>,
    clients: OnceLock<Dialogue>,
    ports: BTreeMap<&'static str, u16>,
    /// The JVM and the class path.
    runtime: [String; 2],
    folder: TempDir,
}

impl Kafka {
    fn new(jvm: String, classpath: &str) -> Kafka {
        let ports = LISTENERS.into_iter().chain(["CONTROLLER", "SECOND"]).map(|name| (name, free_port())).collect();
        let (runtime, folder) = ([jvm, installed(classpath)], TempDir::new().unwrap());
        Kafka { servers: Mutex::default(), clients: OnceLock::new(), ports, runtime, folder }
    }

    /// A current broker that is its own controller. Its `SSL` listener wants the certificate in `client.pem`.
    pub fn start() -> Kafka {
        let kafka = Kafka::new("java".to_owned(), "KAFKA_CLASSPATH");
        let (server, client) = (Identity::signed("127.0.0.1"), Identity::signed("edge"));
        let files = [("ca", server.trust), ("server", server.own), ("clients", client.trust), ("client", client.own)];
        files.iter().for_each(|(name, pem)| fs::write(kafka.path(&format!("{name}.pem")), pem).unwrap());
        let (listeners, named) = (kafka.listeners(&LISTENERS[..4]), kafka.listeners(&["NAMED", "CONTROLLER"]));
        let mut settings = format!(
            "process.roles=broker,controller\nnode.id=1\nlisteners={listeners},{named}\n\
             advertised.listeners={listeners},NAMED://{ADVERTISED}\n\
             ssl.keystore.type=PEM\nssl.keystore.location=server.pem\nssl.client.auth=required\n\
             ssl.truststore.type=PEM\nssl.truststore.location=clients.pem\n\
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512\n"
        );
        for listener in ["sasl_plaintext", "sasl_ssl"] {
            let scram = "scram.ScramLoginModule required;".to_owned();
            for (mechanism, module) in
                [("plain", plain_login()), ("scram-sha-256", scram.clone()), ("scram-sha-512", scram)]
            {
                settings += &format!("listener.name.{listener}.{mechanism}.sasl.jaas.config={MODULES}{module}\n");
            }
        }
        kafka.add_node("broker", &settings, "PLAINTEXT");
        kafka
    }

    /// Broker 2, which holds no partition until one is moved there.
    pub fn add_broker(&self) {
        let settings = format!("process.roles=broker\nnode.id=2\nlisteners=PLAINTEXT://{}\n", self.address("SECOND"));
        self.add_node("second", &settings, "SECOND");
    }

    fn add_node(&self, name: &'static str, own: &str, listener: &str) {
        let protocols = LISTENERS[..4].iter().map(|name| format!("{name}:{name},")).collect::<String>();
        let settings = format!(
            "{SETTINGS}{own}log.dirs={name}-data\ncontroller.quorum.voters=1@{}\ncontroller.listener.names=CONTROLLER\n\
             listener.security.protocol.map={protocols}NAMED:PLAINTEXT,CONTROLLER:PLAINTEXT\n\
             transaction.state.log.replication.factor=1\ntransaction.state.log.min.isr=1\n\
             transaction.state.log.num.partitions=1\ngroup.initial.rebalance.delay.ms=0\nbroker.session.timeout.ms=6000\n",
            self.address("CONTROLLER")
        );
        fs::write(self.path(name), settings).unwrap();
        self.tool(
            "kafka.tools.StorageTool",
            &["format", "--cluster-id", "ZWRnZWJ1cy10ZXN0LWlkMQ", "--config", name],
            b"",
        );
        self.launch(name, "kafka.Kafka", listener);
    }

    /// Kafka 0.10.1 with ZooKeeper. It creates any topic that is named, with two partitions.
    pub fn start_old() -> Kafka {
        let kafka = Kafka::new(installed("JAVA_8"), "OLD_KAFKA_CLASSPATH");
        let (keeper, listeners) = (kafka.ports["CONTROLLER"], kafka.listeners(&["PLAINTEXT", "SASL_PLAINTEXT"]));
        let broker = format!(
            "{SETTINGS}broker.id=1\nlog.dirs=data\nzookeeper.connect=127.0.0.1:{keeper}\nlisteners={listeners}\n\
             zookeeper.connection.timeout.ms=30000\nzookeeper.session.timeout.ms=30000\nnum.partitions=2\n\
             sasl.enabled.mechanisms=PLAIN\n"
        );
        for (name, text) in [
            ("broker", broker),
            ("zookeeper", format!("dataDir=keeper\nclientPort={keeper}\nclientPortAddress=127.0.0.1\n")),
            ("jaas", format!("KafkaServer {{ {MODULES}{} }};", plain_login())),
        ] {
            fs::write(kafka.path(name), text).unwrap();
        }
        kafka.launch("zookeeper", "org.apache.zookeeper.server.quorum.QuorumPeerMain", "CONTROLLER");
        kafka.launch("broker", "kafka.Kafka", "PLAINTEXT");
        kafka
    }

    fn java(&self) -> Command {
        let mut java = java(&self.runtime[0], &self.runtime[1], self.folder.path());
        java.args(self.path("jaas").exists().then_some("-Djava.security.auth.login.config=jaas"));
        java
    }

    fn launch(&self, name: &'static str, class: &str, listener: &str) {
        let mut server = Process::start(self.java().args([class, name]), &self.path(&format!("{name}.log")));
        let lists_itself = || {
            let listed = Command::new("kcat").args(["-L", "-m", "1", "-b", &self.address(listener)]).output().unwrap();
            String::from_utf8_lossy(&listed.stdout).contains(&format!("at {}", self.address(listener)))
        };
        let is_up = || TcpStream::connect(self.address(listener)).is_ok() && (name == "zookeeper" || lists_itself());
        assert!(eventually(|| server.has_ended() || is_up()) && !server.has_ended(), "{name} does not start");
        self.servers.lock().unwrap().insert(name, server);
    }

    /// Kills the first broker, and starts it again.
    pub fn restart(&self) {
        self.servers.lock().unwrap().remove("broker");
        self.launch("broker", "kafka.Kafka", "PLAINTEXT");
    }

    /// For one that is never dropped.
    pub fn end(&self) {
        self.servers.lock().unwrap().clear();
        let _ = fs::remove_dir_all(self.folder.path());
    }

    fn listeners(&self, names: &[&str]) -> String {
        names.iter().map(|name| format!("{name}://{}", self.address(name))).collect::<Vec<_>>().join(",")
    }

    pub fn address(&self, listener: &str) -> String {
        format!("127.0.0.1:{}", self.ports[listener])
    }

    pub fn servers(&self) -> String {
        self.address("PLAINTEXT")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs one of the broker's own programs.
    pub fn tool(&self, class: &str, arguments: &[&str], input: &[u8]) {
        run(self.java().arg(class).args(arguments), input);
    }

    /// `words` are separated by spaces.
    pub fn kcat(&self, words: &str, input: &[u8]) -> String {
        run(Command::new("kcat").args(["-q", "-b", &self.servers()]).args(words.split(' ')), input)
    }

    /// One of the commands of `Clients.java`, which are for a current broker.
    pub fn ask(&self, command: &str) -> Vec<String> {
        let start = || {
            compile("kafka/Clients.java", &self.runtime[1], self.folder.path());
            Dialogue::start(self.java().args(["Clients", &self.servers()]), self.path("clients.log"))
        };
        self.clients.get_or_init(start).ask(command)
    }

    /// As [`ask`](Self::ask), with the word `FILE` standing for a file of `lines`.
    pub fn send(&self, command: &str, lines: impl AsRef<[u8]>) {
        let file = file_of(lines.as_ref());
        self.ask(&command.replace("FILE", &file.path().display().to_string()));
    }

    pub fn produce(&self, topic: &str, lines: impl AsRef<[u8]>) {
        self.send(&format!("produce {topic} FILE"), lines);
    }

    /// All of it, in order within each partition.
    pub fn consume(&self, topic: &str) -> Vec<Consumed> {
        let message = |line: String| {
            let words: Vec<_> = line.split(' ').collect();
            let [key, id, value] =
                [1, 2, 3].map(|at| String::from_utf8(BASE64_STANDARD.decode(words[at]).unwrap()).unwrap());
            Consumed { partition: words[0].parse().unwrap(), key, id, value }
        };
        self.ask(&format!("consume {topic}")).into_iter().map(message).collect()
    }

    /// By names like `topic-0`.
    pub fn offsets(&self, group: &str) -> BTreeMap<String, u64> {
        let pair =
            |line: &String| line.split_once(' ').map(|(name, offset)| (name.to_owned(), offset.parse().unwrap()));
        self.ask(&format!("offsets {group}")).iter().filter_map(pair).collect()
    }

    /// The sum of the group's offsets.
    pub fn committed(&self, group: &str) -> u64 {
        self.offsets(group).values().sum()
    }
}

const MODULES: &str = "org.apache.kafka.common.security.";

fn plain_login() -> String {
    format!("plain.PlainLoginModule required user_{USER}=\"{PASSWORD}\";")
}

fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    file
}

#[track_caller]
fn run(command: &mut Command, input: &[u8]) -> String {
    let output = command.stdin(Stdio::from(file_of(input).reopen().unwrap())).output().unwrap();
    let [out, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success(), "{command:?}\n{out:.2000}\n{errors}");
    out
}
