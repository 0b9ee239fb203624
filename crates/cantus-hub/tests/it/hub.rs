//! A hub with one model, `acme/tiny`, whose files are `config` and `weights`, and a user of it.

use std::{
    env, fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use cantus_hub::Source;
use tempfile::TempDir;

pub(crate) const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub(crate) const CONTENT: &str = "abcdefghijklmnopqrstuvwxyz";

/// What the hub does in place of a good reply.
#[derive(Clone, Copy)]
pub(crate) enum Fault {
    /// Sends this status, with any headers after it, and this body.
    Reply(&'static str, &'static str),
    /// Ends the body after two bytes.
    Cut,
    Slow,
    /// Closes the connection with no reply.
    HangUp,
    /// Says nothing until the client leaves.
    Silence,
}

#[derive(Default)]
struct State {
    /// Each request's head, in lower case.
    requests: Vec<String>,
    script: Vec<(&'static str, Fault)>,
}

pub(crate) struct Hub {
    state: Arc<Mutex<State>>,
    pub(crate) home: TempDir,
    port: u16,
}

impl Hub {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        thread::spawn(move || listener.incoming().for_each(|s| serve(s.unwrap(), port, &shared)));
        Self { state, home: tempfile::tempdir().unwrap(), port }
    }

    /// Spends one of `faults` on each of the next requests that contain `text`.
    pub(crate) fn script(&self, text: &'static str, faults: impl IntoIterator<Item = Fault>) {
        self.state.lock().unwrap().script.extend(faults.into_iter().map(|fault| (text, fault)));
    }

    /// What another process gets for each of `files`, which are optional if they end in `?`: the
    /// content, `none` or the error. Both lists are separated by spaces.
    pub(crate) fn get(&self, id: &str, files: &str, variables: &[(&str, &str)]) -> String {
        let output = Command::new(env::current_exe().unwrap())
            .args(["hub::child", "--exact", "--nocapture"])
            .env_clear()
            .env("HF_ENDPOINT", format!("http://127.0.0.1:{}/", self.port))
            .env("HF_HOME", self.home.path())
            .envs([("CHILD_ID", id), ("CHILD_FILES", files)])
            .envs(variables.iter().copied())
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{said}");
        said.trim_end().to_owned()
    }

    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }

    /// A path in the cache's folder for `acme/tiny`.
    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.home.path().join("hub/models--acme--tiny").join(path)
    }

    pub(crate) fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }
}

/// The body of the process that [`Hub::get`] starts. Run by itself, it does nothing.
#[test]
fn child() {
    let [id, files] = ["CHILD_ID", "CHILD_FILES"].map(|name| env::var(name).unwrap_or_default());
    for file in files.split_whitespace() {
        let found = match file.strip_suffix('?') {
            Some(file) => Source::hub(&id).optional_file(file),
            None => Source::hub(&id).file(file).map(Some),
        };
        match found {
            Ok(Some(path)) if env::var_os("CHILD_PATHS").is_some() => {
                eprint!("{} ", path.canonicalize().unwrap().display());
            }
            Ok(Some(path)) => eprint!("{} ", fs::read_to_string(path).unwrap()),
            Ok(None) => eprint!("none "),
            Err(error) => eprint!("{error} "),
        }
    }
}

fn serve(mut stream: TcpStream, port: u16, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
    let head = head.to_lowercase();
    let fault = {
        let State { requests, script } = &mut *state.lock().unwrap();
        requests.push(head.clone());
        script.iter().position(|(text, _)| head.contains(text)).map(|at| script.remove(at).1)
    };
    let (status, body) = match fault {
        Some(Fault::Reply(status, body)) => (status.into(), body),
        Some(Fault::HangUp) => return,
        Some(Fault::Silence) => return drop(stream.read(&mut [0])),
        _ => good_reply(&head, port),
    };
    let length = body.len();
    let sent = match fault {
        _ if head.starts_with("head") => "",
        Some(Fault::Cut) => &body[..2],
        _ => body,
    };
    if let Some(Fault::Slow) = fault {
        thread::sleep(Duration::from_millis(500));
    }
    let reply = format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {length}");
    // A client may leave once it has seen the status.
    let _ = stream.write_all(format!("{reply}\r\n\r\n{sent}").as_bytes());
}

fn good_reply(head: &str, port: u16) -> (String, &'static str) {
    let path = head.split(' ').nth(1).unwrap_or("/");
    let start = head.lines().find_map(|line| line.strip_prefix("range: bytes="));
    let start = start.map_or(0, |start| start.trim_end_matches('-').parse().unwrap());
    match path.split('/').collect::<Vec<_>>()[1..] {
        ["old", ..] => (format!("307 Moved\r\nlocation: {}", path.replace("old", "acme")), ""),
        ["acme", "tiny", "resolve", _, "config"] => {
            (format!("200 OK\r\nx-repo-commit: {COMMIT}"), "{}")
        }
        ["acme", "tiny", "resolve", _, "weights"] => {
            let storage = format!("http://localhost:{port}/storage");
            (format!("302 Found\r\nx-repo-commit: {COMMIT}\r\nlocation: {storage}"), "")
        }
        ["acme", "tiny", ..] => ("404 Not Found".into(), ""),
        ["storage"] if start == 0 => ("200 OK".into(), CONTENT),
        ["storage"] if start >= CONTENT.len() => ("416 Bad Range".into(), ""),
        ["storage"] => {
            (format!("206 Partial\r\ncontent-range: bytes {start}-25/26"), &CONTENT[start..])
        }
        _ => ("401 Unauthorized".into(), ""),
    }
}
