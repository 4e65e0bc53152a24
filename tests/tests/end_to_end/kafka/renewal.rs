//! Logs that are not the ones that the group's offsets were taken from.

use edgebus_tests::kafka::Kafka;
use edgebus_tests::site::events;
use edgebus_tests::{eventually, pause_ms};

use super::{assert_has, reading, shared};

/// The topic and the group have the same `name`.
pub fn drop_topic(kafka: &Kafka, name: &str) {
    kafka.ask(&format!("drop {name}"));
    assert!(eventually(|| kafka.offsets(name).is_empty()));
}

#[test]
#[ignore = "needs Kafka"]
fn a_topic_made_anew_during_a_pause_is_read_whole_even_with_latest() {
    let kafka = shared();
    kafka.ask("topic anew 1");
    kafka.produce("anew", events(1000..1100));
    let site = reading(kafka, "anew", "start_at = 'latest'");
    let collector = site.start();
    collector.await_log("passes over offsets 0 to 99");
    assert!(eventually(|| kafka.committed("anew") == 100));
    site.run("pause").says(0, &[]);
    // Until the fetch that was under way is over.
    pause_ms(2500);
    drop_topic(kafka, "anew");
    kafka.ask("topic anew 1");
    kafka.produce("anew", events(0..150));
    site.run("resume").says(0, &[]);
    assert!(site.expect(collector, 0..150).contains("no longer has an offset for anew/0"));
}

#[test]
#[ignore = "needs Kafka"]
fn a_run_that_has_an_end_notices_an_offset_past_the_log() {
    let kafka = shared();
    kafka.ask("topic beyond 1");
    kafka.produce("beyond", events(0..30));
    kafka.ask("commit beyond beyond 100");
    let site = reading(kafka, "beyond", "");
    site.run("preview").says(0, &["\"seq\":0"]);
    site.run("run --once").says(0, &["made anew or cut back"]);
    assert_has(&site, 0..30);
    assert_eq!(kafka.committed("beyond"), 30);
}

#[test]
#[ignore = "needs Kafka"]
fn a_former_group_that_is_ahead_is_followed_and_does_not_undo_a_reset() {
    let kafka = shared();
    kafka.ask("topic back 1");
    kafka.produce("back", events(0..30));
    kafka.ask("commit back back 10");
    kafka.ask("commit back-game back 20");
    let site = reading(kafka, "back", "former_group = 'back-game'");
    site.run("run --once").says(0, &[]);
    assert_has(&site, 20..30);
    site.run("reset").says(0, &[]);
    assert_eq!(kafka.committed("back") + kafka.committed("back-game"), 0);
}
