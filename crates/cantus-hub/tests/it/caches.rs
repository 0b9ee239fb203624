//! Caches that other clients filled.

use crate::hub::{COMMIT, Hub};

#[cfg(unix)]
#[test]
fn a_cache_that_python_filled_needs_no_hub() {
    // Python writes no ref for a revision that is a commit.
    for (id, has_ref) in [("acme/tiny".into(), true), (format!("acme/tiny@{COMMIT}"), false)] {
        let hub = Hub::start();
        if has_ref {
            hub.write("refs/main", COMMIT);
        }
        hub.write("blobs/etag", "{}");
        hub.write(&format!(".no_exist/{COMMIT}/absent"), "");
        let snapshot = hub.path(&format!("snapshots/{COMMIT}"));
        std::fs::create_dir_all(&snapshot).unwrap();
        std::os::unix::fs::symlink("../../blobs/etag", snapshot.join("config")).unwrap();

        assert_eq!(hub.get(&id, "config absent?", &[]), "{} none");
        assert_eq!(hub.get(&id, "config unasked?", &[("HF_HUB_OFFLINE", "1")]), "{} none");
        assert_eq!(hub.take_requests(), [""; 0]);
        hub.script("", [crate::hub::Fault::HangUp; 8]);
        assert_eq!(hub.get(&id, "config unasked?", &[]), "{} none");
    }
}

#[test]
fn plain_files_in_a_snapshot_keep_their_canonical_paths() {
    let hub = Hub::start();
    let config = format!("snapshots/{COMMIT}/config");
    hub.write("refs/main", COMMIT);
    hub.write(&config, "{}");
    let path = hub.get("acme/tiny", "config", &[("CHILD_PATHS", "1")]);
    assert_eq!(path, hub.path(&config).canonicalize().unwrap().display().to_string());
    assert_eq!(hub.take_requests(), [""; 0]);
}
