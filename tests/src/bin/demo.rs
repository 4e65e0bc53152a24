//! `cargo xtask demo`: the main job, with the things that go wrong in it.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use edgebus_tests::receiver::Receiver;
use edgebus_tests::site::Site;

const EVENTS: u64 = 4000;

fn main() -> Result<()> {
    let site = Site::with(Receiver::start());
    let config = format!("APPID=game\nTAIL_FILE=logs/game.log\nPUSH_URL={}\n", site.receiver.url());
    site.write_config("logBus.conf", &config);
    println!("A stand-in for a TE receiver is listening on loopback. This is the whole logBus.conf:\n\n{config}");

    println!("1. The game writes 1,000 events and one broken line. `edgebus run` starts.");
    site.append("game.log", 0..500);
    site.write("game.log", "{\"#type\":\"track\",\"properties\":{\"gold\":NaN}}\n");
    site.append("game.log", 500..1000);
    let collector = site.start();
    site.await_count(1000);

    println!("2. The receiver goes down. The game writes 1,000 more, which wait in the buffer.");
    site.receiver.go_down();
    site.append("game.log", 1000..2000);
    collector.await_log("503");
    let first_log = collector.log();

    println!("3. edgebus is killed with SIGKILL. The game writes 1,000, rotates its log, and writes 1,000.");
    collector.kill();
    site.append("game.log", 2000..3000);
    site.rename("game.log", "game.log.1");
    site.append("game.log", 3000..EVENTS);

    println!("4. The receiver is back, and edgebus starts again.\n");
    site.receiver.come_up();
    let collector = site.start();
    site.await_count(EVENTS as usize);
    println!("What edgebus logged:\n\n{first_log}{}", collector.stop());

    let (arrived, letters) = (site.receiver.seqs(), site.dead_letters("intake"));
    let distinct = arrived.iter().collect::<BTreeSet<_>>().len();
    let (lost, repeated) = (EVENTS as usize - distinct, arrived.len() - distinct);
    println!("written    {EVENTS} events and 1 broken line");
    println!("delivered  {distinct}, {}", if arrived.is_sorted() { "in order" } else { "out of order" });
    println!("lost       {lost}\nrepeated   {repeated}\nset aside  {}", letters.len());
    letters.iter().for_each(|letter| {
        println!("           offset {}: {}", letter["offset"], letter["reason"].as_str().unwrap_or_default())
    });
    ensure!((lost, repeated, letters.len()) == (0, 0, 1), "the tally does not add up");
    Ok(())
}
