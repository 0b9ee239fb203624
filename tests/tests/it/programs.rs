//! Whole programs, seen from outside.

use std::{fs, process::Command};

#[test]
fn the_tour_prints_its_replay_and_writes_its_summary() {
    let folder = tempfile::tempdir().unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_tour")).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(String::from_utf8(output.stdout).unwrap().contains("3 books on 科幻"));
    assert!(fs::read_to_string(folder.path().join("trace.log")).unwrap().contains("answered"));
}

#[test]
fn the_loop_is_silent_and_a_hung_skill_stops_neither_the_run_nor_the_exit() {
    let output = Command::new(env!("CARGO_BIN_EXE_unruly_skills")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8(output.stdout).unwrap(), "");
}
