//! The chat service on a mock model: events a second, memory for open streams, and late turns.

use std::{
    env,
    process::{Child, Command},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use axum::{Router, routing::get, serve::ListenerExt};
use cantus::{
    Agent, BoxFuture, Part,
    chats::Chats,
    model::{Delta, Deltas, Model, ModelError, Reply, Request},
    web::ChatService,
};
use cantus_bench::{Options, Target, median, peak_memory_mb};
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};

/// Gives the port on which a child process serves.
const SERVE: &str = "CANTUS_BENCH_PORT";
const WORDS: usize = 500;
const CLIENTS: usize = 8;
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(2);
/// How many of a chat's turns, up to the one that is named, make its figure.
const NEARBY_TURNS: usize = 5;

/// Streams a long reply, a short one, or the start of one that never ends.
struct Mock;

impl Model for Mock {
    fn name(&self) -> &str {
        "mock:words"
    }

    fn reply(&self, request: Request, deltas: Deltas) -> BoxFuture<'_, Result<Reply, ModelError>> {
        Box::pin(async move {
            let asked = request.messages.last().map(|it| it.text()).unwrap_or_default();
            let words = if asked == "long" { WORDS } else { 20 };
            for _ in 0..words {
                deltas.send(Delta::Text("word ".into()));
                tokio::task::yield_now().await;
            }
            if asked == "endless" {
                std::future::pending::<()>().await;
            }
            Ok(Reply::new([Part::Text("word ".repeat(words))]))
        })
    }
}

async fn serve(port: u16, file: String) -> Result<()> {
    let service = ChatService::new(Agent::new(Mock), Chats::open(file)?, |_| Some("user".into()));
    let routes = Router::new().route("/peak", get(async || peak_memory_mb().unwrap().to_string()));
    let listener =
        TcpListener::bind(("127.0.0.1", port)).await?.tap_io(|it| it.set_nodelay(true).unwrap());
    Ok(axum::serve(listener, routes.fallback_service(service.with_max_runs_per_user(usize::MAX)))
        .await?)
}

struct Server {
    child: Child,
    url: String,
    client: reqwest::Client,
    _folder: tempfile::TempDir,
}

impl Server {
    async fn start(
        command: impl FnOnce(String, &std::path::Path) -> Result<Command>,
    ) -> Result<Self> {
        let (port, folder) = (xtask::free_port()?, tempfile::tempdir()?);
        let child = command(port.to_string(), folder.path())?.spawn()?;
        let (url, client) =
            (format!("http://127.0.0.1:{port}"), reqwest::Client::builder().no_proxy().build()?);
        let mut server = Self { child, url, client, _folder: folder };
        while TcpStream::connect(("127.0.0.1", port)).await.is_err() {
            ensure!(server.child.try_wait()?.is_none(), "the server ended early");
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(server)
    }

    async fn ours() -> Result<Self> {
        Self::start(|port, folder| {
            let mut ours = Command::new(env::current_exe()?);
            ours.env(SERVE, port).arg(folder.join("chats.db"));
            Ok(ours)
        })
        .await
    }

    async fn peer() -> Result<Self> {
        Self::start(|port, _| {
            let packages = ["pydantic-ai-slim[ui]==2.85.0", "uvicorn[standard]"];
            let mut python =
                Command::new(xtask::pip_install("pydantic-ai-web", &packages)?.join("python"));
            python
                .arg(xtask::root().join("xtask/peers/pydantic_ai_web.py"))
                .args([port, WORDS.to_string()]);
            Ok(python)
        })
        .await
    }

    async fn ask(&self, chat: &str, text: &str) -> Result<reqwest::Response> {
        let message = json!({"id": fastrand::u64(..).to_string(), "role": "user", "parts": [{"type": "text", "text": text}]});
        let body = json!({"id": chat, "trigger": "submit-message", "messages": [message]});
        Ok(self
            .client
            .post(format!("{}/api/chat", self.url))
            .json(&body)
            .send()
            .await?
            .error_for_status()?)
    }

    async fn events_a_second(&self) -> Result<f64> {
        let start = Instant::now();
        let client = async |_| {
            let mut events = 0;
            while start.elapsed() < ROUND {
                let body = self.ask(&fastrand::u64(..).to_string(), "long").await?.text().await?;
                ensure!(
                    body.matches("text-delta").count() == WORDS,
                    "a reply is not whole: {body:.300}"
                );
                events += WORDS;
            }
            Ok(events)
        };
        let events: usize = try_join_all((0..CLIENTS).map(client)).await?.iter().sum();
        Ok(events as f64 / start.elapsed().as_secs_f64())
    }

    async fn turn_ms(&self, chat: &str) -> Result<f64> {
        let start = Instant::now();
        ensure!(
            self.ask(chat, "And what comes next?").await?.text().await?.contains(r#""stop""#),
            "a turn failed"
        );
        Ok(start.elapsed().as_secs_f64() * 1e3)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some((port, file)) = env::var(SERVE).ok().zip(env::args().nth(1)) {
        return serve(port.parse()?, file).await;
    }
    let options = Options::from_args();
    throughput(&options).await?;
    open_streams(&options).await?;
    late_turns(&options).await
}

async fn throughput(options: &Options) -> Result<()> {
    let ours = Server::ours().await?;
    let peer = if options.peers { Some(Server::peer().await?) } else { None };
    let (mut our_rates, mut their_rates) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        our_rates.push(ours.events_a_second().await?);
        if let Some(peer) = &peer {
            their_rates.push(peer.events_a_second().await?);
        }
    }
    options.report("streamed events", median(our_rates.clone()), "a second");
    if peer.is_some() {
        let ratio = median(our_rates.iter().zip(&their_rates).map(|(ours, theirs)| ours / theirs));
        options.report("streamed events: pydantic-ai", median(their_rates), "a second");
        options.report_against("streamed events / pydantic-ai", ratio, "x", Target::AtLeast(20.0));
    }
    Ok(())
}

async fn open_streams(options: &Options) -> Result<()> {
    let (server, count, mut open) =
        (Server::ours().await?, options.limit.unwrap_or(5_000), Vec::new());
    for chat in 0..count {
        let (mut stream, mut read) =
            (server.ask(&chat.to_string(), "endless").await?, String::new());
        while read.matches("text-delta").count() < 20 {
            read += &String::from_utf8_lossy(
                &stream.chunk().await?.ok_or(anyhow::anyhow!("a stream ended"))?,
            );
        }
        open.push(stream);
    }
    let peak =
        server.client.get(format!("{}/peak", server.url)).send().await?.text().await?.parse()?;
    options.report_against(
        &format!("peak memory for {count} open streams"),
        peak,
        "MB",
        Target::AtMost(500.0),
    );
    Ok(())
}

/// A long chat and a short one take turns, so that a noisy moment slows them alike.
async fn late_turns(options: &Options) -> Result<()> {
    let (server, mut early, mut late) = (Server::ours().await?, Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (short, long) = (format!("short {round}"), format!("long {round}"));
        for (chat, turns) in [(&long, 1_000), (&short, 10)] {
            for _ in 0..turns - NEARBY_TURNS {
                server.turn_ms(chat).await?;
            }
        }
        for _ in 0..NEARBY_TURNS {
            early.push(server.turn_ms(&short).await?);
            late.push(server.turn_ms(&long).await?);
        }
    }
    let (early, late) = (median(early), median(late));
    options.report("turn 10", early, "ms");
    options.report("turn 1,000", late, "ms");
    options.report_against("turn 1,000 / turn 10", late / early, "x", Target::AtMost(2.0));
    Ok(())
}
