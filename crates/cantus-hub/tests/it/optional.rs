//! Files that a model may lack.

use std::fs::File;

use crate::hub::{
    CONTENT,
    Fault::{HangUp, Reply, Silence},
    Hub,
};

fn hub_with_cached_config() -> Hub {
    let hub = Hub::start();
    hub.get("acme/tiny", "config", &[]);
    hub.take_requests();
    hub
}

#[test]
fn a_cached_model_does_without_a_file_that_cannot_be_checked_and_asks_again_later() {
    let hub = hub_with_cached_config();
    for fault in [HangUp, Silence, Reply("503 Busy", ""), Reply("401 No", ""), Reply("200 OK", "")]
    {
        hub.script("", [fault]);
        assert_eq!(hub.get("acme/tiny", "config weights?", &[]), "{} none");
        assert_eq!(hub.take_requests().len(), 1);
    }
    assert_eq!(hub.get("acme/tiny", "weights?", &[]), CONTENT);
}

#[test]
fn a_cached_model_asks_once_for_a_file_that_it_lacks_and_waits_for_no_lock() {
    let hub = hub_with_cached_config();
    let lock = File::create(hub.path("cantus.lock")).unwrap();
    lock.lock().unwrap();
    for _ in 0..2 {
        assert_eq!(hub.get("acme/tiny", "template?", &[]), "none");
    }
    assert_eq!(hub.take_requests().len(), 1);
}

#[test]
fn a_cached_model_does_without_a_file_that_cannot_be_written() {
    let hub = hub_with_cached_config();
    std::fs::remove_dir_all(hub.path(".incomplete")).unwrap();
    hub.write(".incomplete", "a file in the folder's place");
    assert_eq!(hub.get("acme/tiny", "weights?", &[]), "none");
    assert!(hub.get("acme/tiny", "weights", &[]).contains("cannot write"));
}

#[test]
fn a_refusal_means_absence_only_once_the_server_has_given_another_file() {
    for status in ["403 Forbidden", "400 Bad Request"] {
        let hub = Hub::start();
        hub.script("template", [Reply(status, ""); 3]);
        assert!(hub.get("acme/tiny", "template?", &[]).contains("HTTP 40"));
        assert_eq!(hub.get("acme/tiny", "config template?", &[]), "{} none");
        assert!(hub.get("acme/tiny", "template", &[]).contains("HTTP 40"));
    }
}
