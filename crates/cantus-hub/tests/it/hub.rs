//! A hub with one model, `acme/tiny`, and a user of it.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::Command,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::Duration,
};

use cantus_hub::Source;
use tempfile::TempDir;

pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub(crate) const CONTENT: &str = "abcdefghijklmnopqrstuvwxyz";

#[derive(Default)]
pub(crate) struct State {
    /// Each request's head, in lower case.
    pub(crate) requests: Mutex<Vec<String>>,
    /// Ends each body after two bytes.
    pub(crate) cut: AtomicBool,
    pub(crate) slow: AtomicBool,
}

pub(crate) struct Hub {
    pub(crate) state: Arc<State>,
    pub(crate) home: TempDir,
    port: u16,
}

impl Hub {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<State>::default());
        let shared = state.clone();
        thread::spawn(move || listener.incoming().for_each(|s| serve(s.unwrap(), port, &shared)));
        Self { state, home: tempfile::tempdir().unwrap(), port }
    }

    /// What another process gets for `file` of `id`: its content, or the error.
    pub(crate) fn get(&self, id: &str, file: &str, variables: &[(&str, &str)]) -> String {
        let output = Command::new(env::current_exe().unwrap())
            .args(["hub::child", "--exact", "--nocapture"])
            .env_clear()
            .env("HF_ENDPOINT", format!("http://127.0.0.1:{}/", self.port))
            .env("HF_HOME", self.home.path())
            .envs([("CHILD_ID", id), ("CHILD_FILE", file)])
            .envs(variables.iter().copied())
            .output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    }

    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.requests.lock().unwrap())
    }
}

/// The body of the process that [`Hub::get`] starts. Run by itself, it gives an unset id.
#[test]
fn child() {
    let [id, file] = ["CHILD_ID", "CHILD_FILE"].map(|name| env::var(name).unwrap_or_default());
    match Source::hub(&id).file(&file) {
        Ok(path) => eprint!("{}", std::fs::read_to_string(path).unwrap()),
        Err(error) => {
            assert!(error.to_string().starts_with(&format!("cannot get {file} of {id}")));
            eprint!("{error}");
        }
    }
}

fn serve(mut stream: TcpStream, port: u16, state: &State) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let head = head.to_lowercase();
    state.requests.lock().unwrap().push(head.clone());
    let path = head.split(' ').nth(1).unwrap();
    let start = head.lines().find_map(|line| line.strip_prefix("range: bytes="));
    let start = start.map_or(0, |start| start.trim_end_matches('-').parse().unwrap());
    let (status, body) = match path.split('/').collect::<Vec<_>>()[1..] {
        ["old", ..] => (format!("307 Moved\r\nlocation: {}", path.replace("old", "acme")), ""),
        ["acme", "tiny", "resolve", _, "weights"] => {
            let storage = format!("http://localhost:{port}/storage");
            (format!("302 Found\r\nx-repo-commit: {COMMIT}\r\nlocation: {storage}"), "")
        }
        ["acme", "tiny", ..] => ("404 Not Found".into(), ""),
        ["storage"] if start == 0 => ("200 OK".into(), CONTENT),
        ["storage"] => ("206 Partial Content".into(), &CONTENT[start..]),
        _ => ("401 Unauthorized".into(), ""),
    };
    let length = body.len();
    let head =
        format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n");
    stream.write_all(head.as_bytes()).unwrap();
    if length > 0 {
        if state.slow.load(Ordering::SeqCst) {
            thread::sleep(Duration::from_millis(500));
        }
        let sent = if state.cut.load(Ordering::SeqCst) { 2 } else { length };
        stream.write_all(&body.as_bytes()[..sent]).unwrap();
    }
}
