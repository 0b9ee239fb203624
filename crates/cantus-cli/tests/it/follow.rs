use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Read, Write},
    process::Stdio,
};

use crate::{cantus, command, library};

/// The journal grows as that of a run does which crashes in the middle of a line and is resumed.
#[tokio::test(start_paused = true)]
async fn follow_tells_a_live_run_until_it_ends() {
    let folder = library::folder().await;
    let whole = fs::read_to_string(folder.path().join("run.jsonl")).unwrap();
    let sound: String = whole.split_inclusive('\n').take(5).collect();
    let mut live =
        File::options().append(true).create(true).open(folder.path().join("live.jsonl")).unwrap();
    let follow = |arguments| command(&folder, arguments).stdout(Stdio::piped()).spawn().unwrap();
    let (mut replay, summary) =
        (follow("replay --follow live.jsonl"), follow("summary -f live.jsonl"));
    let (mut lines, mut told) = (BufReader::new(replay.stdout.take().unwrap()), String::new());

    live.write_all(format!("{sound}{{\"run\":\"torn").as_bytes()).unwrap();
    while !told.contains("#1 search_book") {
        assert_ne!(lines.read_line(&mut told).unwrap(), 0, "it stopped early: {told}");
    }
    std::thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(replay.try_wait().unwrap(), None);

    live.set_len(sound.len() as u64).unwrap();
    live.write_all(&whole.as_bytes()[sound.len()..]).unwrap();
    lines.read_to_string(&mut told).unwrap();
    assert!(replay.wait().unwrap().success());
    assert_eq!(told, cantus(&folder, "replay run.jsonl").stdout);
    assert_eq!(
        summary.wait_with_output().unwrap().stdout,
        cantus(&folder, "summary run.jsonl").stdout.as_bytes()
    );
}

#[cfg(unix)]
#[tokio::test(start_paused = true)]
async fn follow_ends_with_a_pipe() {
    let folder = library::folder().await;
    let whole = fs::read_to_string(folder.path().join("run.jsonl")).unwrap();
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(String::from_iter(whole.split_inclusive('\n').take(5)).as_bytes()).unwrap();
    drop(writer);
    let output = command(&folder, "summary --follow /dev/stdin").stdin(reader).output().unwrap();
    let summary = crate::Ran::from(output).stdout;
    assert!(summary.contains("outcome  unfinished"), "{summary}");
}
