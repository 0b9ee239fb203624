//! The commands that run an agent.

use std::{
    env,
    io::{self, Write},
    net::{IpAddr, SocketAddr},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use axum::{Router, middleware, serve::ListenerExt};
use cantus::{terminal, web::ChatService};
use clap::ColorChoice;
use tokio::{net::TcpListener, runtime::Runtime, signal};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    agent::Settings,
    args::AgentCommand,
    ask, evaluate,
    guard::{self, Guard},
    print_to_stderr,
};

/// The command has one user, whose chats and memory the terminal and the page share.
pub(crate) const USER: &str = "user";
/// How long runs may go on after the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);
/// And how long their clients then have to read the end.
const LAST_READS: Duration = Duration::from_secs(2);

pub(crate) fn run(command: AgentCommand, color: ColorChoice) -> Result<ExitCode> {
    match color {
        ColorChoice::Auto => anstream::ColorChoice::Auto,
        ColorChoice::Always => anstream::ColorChoice::Always,
        ColorChoice::Never => anstream::ColorChoice::Never,
    }
    .write_global();
    let warnings = tracing_subscriber::fmt::layer()
        .without_time()
        .with_target(false)
        .with_writer(|| anstream::stderr().lock());
    tracing_subscriber::registry()
        .with(warnings)
        .with(Targets::new().with_target("cantus", Level::WARN))
        .init();
    Runtime::new()?.block_on(async {
        match command {
            AgentCommand::Chat { file, flags, resume } => {
                chat(&Settings::load(file, flags)?, resume).await?
            }
            AgentCommand::Serve { file, flags, host, port } => {
                serve(&Settings::load(file, flags)?, host, port).await?
            }
            AgentCommand::Eval(args) => return evaluate::run(args).await,
            AgentCommand::Run { first, second, flags, journal, json } => {
                let (file, question) = match second {
                    Some(question) => (Some(first.into()), question),
                    None => (None, first),
                };
                return ask::run(&Settings::load(file, flags)?, question, journal, json).await;
            }
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn chat(settings: &Settings, resume: Option<Option<String>>) -> Result<()> {
    let chats = settings.chats().await?;
    let stored = chats.list(USER).await?;
    let id = match resume {
        None => String::from_iter(std::iter::repeat_with(fastrand::lowercase).take(10)),
        Some(None) => stored.first().context("there is no chat to resume yet")?.id.clone(),
        Some(Some(id)) => {
            let latest =
                stored.iter().take(10).map(|chat| format!("\n  {}  {}", chat.id, chat.title));
            ensure!(
                stored.iter().any(|chat| chat.id == id),
                "there is no chat `{id}`{}",
                String::from_iter(latest)
            );
            id
        }
    };
    let (agent, chat) = (settings.agent().await?, chats.chat(USER, &id));
    terminal::chat_in(&agent, &chat).await?;
    if chat.last_run().await?.is_some() {
        print_to_stderr(&format!("To go on with this chat, add --resume={id}"));
    }
    Ok(())
}

async fn serve(settings: &Settings, host: IpAddr, port: u16) -> Result<()> {
    let guard = Guard::new(host, env::var("CANTUS_TOKEN").ok())?;
    let wanted = SocketAddr::new(host, port);
    let listener =
        TcpListener::bind(wanted).await.with_context(|| format!("cannot listen on {wanted}"))?;
    let (chats, agent) = (settings.chats().await?, settings.agent().await?);
    let service = ChatService::new(agent, chats, |_| Some(USER.into()))
        .with_page()
        .with_traces()
        .with_edits();
    let service = settings
        .limits
        .runs
        .into_iter()
        .fold(service, |it, runs| it.with_max_runs_per_user(runs.get()));

    let (mut stdout, stopped) = (io::stdout(), stop_signal()?);
    writeln!(stdout, "Serving on http://{}{}", listener.local_addr()?, guard.hint())?;
    let routes = Router::new().fallback_service(service.clone());
    let routes = routes.layer(middleware::from_fn_with_state(guard, guard::check));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let (ended, runs_have_ended) = tokio::sync::oneshot::channel();
    let server = axum::serve(listener, routes).with_graceful_shutdown(async move {
        stopped.await;
        tokio::select! {
            () = service.shut_down(GRACE) => {}
            _ = signal::ctrl_c() => service.shut_down(Duration::ZERO).await,
        }
        ended.send(()).ok();
    });
    let server = tokio::spawn(server.into_future());
    runs_have_ended.await.ok();
    tokio::time::timeout(LAST_READS, server).await.ok();
    Ok(())
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(signal::ctrl_c().await) })
}
