//! The command line.

use std::{
    net::IpAddr,
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use clap::{Args, ColorChoice, Parser, Subcommand, ValueHint::FilePath};
use clap_complete::Shell;

const EXIT_CODES: &str = "\
Exit codes:
  0  Done; for run, there is an answer; for diff, the runs did the same
  1  For run, there is no answer; for eval, an agent falls short; for diff, the runs differ
  2  A wrong command line or agent, or a file that cannot be read or written
  3  For eval, nothing falls short, but some attempts met an outage";

/// Chats with an agent, serves it, and reads the journals of its runs.
#[derive(Parser)]
#[command(name = "cantus", version, after_help = EXIT_CODES)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// When to use colour; auto respects NO_COLOR
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto", display_order = 10)]
    pub(crate) color: ColorChoice,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    #[command(flatten)]
    Agent(Box<AgentCommand>),
    #[command(flatten)]
    Report(Report),
}

/// The commands that only read and print.
#[derive(Subcommand)]
pub(crate) enum Report {
    /// Tell a run step by step: what the model sent, what was coerced, what came back
    Replay {
        #[command(flatten)]
        source: JournalSource,
        /// Print each event as a line of JSON
        #[arg(long)]
        json: bool,
    },
    /// Give a run's outcome, steps, time and tokens, and its calls and failures by skill; or a line for each run in a folder
    Summary {
        #[command(flatten)]
        source: JournalSource,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Write a run as one HTML page that works offline
    Html {
        /// The run's journal
        #[arg(value_hint = FilePath)]
        journal: PathBuf,
        /// Where to write the page [default: stdout, or from a terminal, beside the journal]
        #[arg(short, long, value_name = "FILE", value_hint = FilePath)]
        output: Option<PathBuf>,
    },
    /// Show where two runs, or two folders of runs, differ, and exit with 1 if they do
    Diff {
        /// The journal of the run that is marked -
        #[arg(value_hint = FilePath)]
        left: PathBuf,
        /// The journal of the run that is marked +
        #[arg(value_hint = FilePath)]
        right: PathBuf,
        /// Print one JSON object, with each differing text whole
        #[arg(long)]
        json: bool,
    },
    /// Print a line for a file of cases, with a run's messages, calls and canned results
    Case {
        /// The run's journal, whose name becomes the case's id
        #[arg(value_hint = FilePath)]
        journal: PathBuf,
    },
    /// Print the script that completes this command in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
}

#[derive(Subcommand)]
pub(crate) enum AgentCommand {
    /// Chat with an agent in the terminal
    Chat {
        /// The agent's file [default: none, and the local model]
        #[arg(value_name = "AGENT.toml", value_hint = FilePath)]
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: AgentFlags,
        /// Go on with the latest chat, or with the one that --resume=ID names
        #[arg(long, value_name = "ID", require_equals = true)]
        resume: Option<Option<String>>,
    },
    /// Answer one question on stdout
    #[command(override_usage = "cantus run [OPTIONS] [AGENT.toml] <QUESTION>")]
    Run {
        /// The agent's file; left out, it is the flags' agent
        #[arg(value_name = "AGENT.toml", value_hint = FilePath)]
        first: String,
        /// The question, or - to read it from stdin
        #[arg(value_name = "QUESTION")]
        second: Option<String>,
        #[command(flatten)]
        flags: AgentFlags,
        /// Write the run to this journal
        #[arg(long, value_name = "FILE", value_hint = FilePath)]
        journal: Option<PathBuf>,
        /// Print one JSON object, with the outcome, calls, citations and cost
        #[arg(long)]
        json: bool,
    },
    /// Serve an agent: a chat page, the Vercel AI SDK's stream and AG-UI
    Serve {
        /// The agent's file [default: none, and the local model]
        #[arg(value_name = "AGENT.toml", value_hint = FilePath)]
        file: Option<PathBuf>,
        #[command(flatten)]
        flags: AgentFlags,
        /// The address to listen on; any but loopback needs a token in CANTUS_TOKEN
        #[arg(long, default_value = "127.0.0.1")]
        host: IpAddr,
        /// The port, or 0 for any that is free
        #[arg(long, default_value_t = 3000)]
        port: u16,
    },
    /// Run cases on one or more agents, and report how they did
    #[command(override_usage = "cantus eval [OPTIONS] [AGENT.toml]... <CASES>")]
    Eval(EvalArgs),
}

#[derive(Args)]
pub(crate) struct EvalArgs {
    /// The agents' files, and last the file of cases. Each agent is compared with the first.
    #[arg(value_name = "FILES", value_hint = FilePath, required = true)]
    pub(crate) files: Vec<PathBuf>,
    /// Where the results, the journals and the reports go [default: evals/NAME, after the cases' file]
    #[arg(short, long, value_name = "FOLDER")]
    pub(crate) out: Option<PathBuf>,
    /// Compare with an earlier evaluation's folder, or its results.jsonl
    #[arg(long, value_name = "PATH")]
    pub(crate) baseline: Option<PathBuf>,
    /// Run each case this many times
    #[arg(long, value_name = "N", default_value = "1")]
    pub(crate) repeats: NonZeroU32,
    /// Run this many attempts at once
    #[arg(long, value_name = "N", default_value = "8")]
    pub(crate) concurrency: NonZeroUsize,
    /// The model that decides the cases' `judge` criteria [default: the first agent's]
    #[arg(long, value_name = "MODEL")]
    pub(crate) judge: Option<String>,
    /// Exit with 1 under this rate, from 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = 1.0)]
    pub(crate) min_rate: f64,
    /// Print the report as JSON
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) flags: AgentFlags,
}

/// Each takes the place of the file's setting.
#[derive(Args, Clone)]
#[command(next_help_heading = "The agent")]
pub(crate) struct AgentFlags {
    /// PROVIDER:MODEL, such as openai:gpt-6-sol or ollama:llama3.2 [default: local:recommended]
    #[arg(long)]
    pub(crate) model: Option<String>,
    /// A server to ask in place of the provider's own
    #[arg(long, value_name = "URL")]
    pub(crate) base_url: Option<String>,
    /// The system prompt
    #[arg(long, value_name = "TEXT")]
    pub(crate) system: Option<String>,
    /// A folder to answer from and cite; may be repeated
    #[arg(long, value_name = "FOLDER")]
    pub(crate) documents: Vec<String>,
    /// Remember between chats, in this SQLite file or at this Postgres URL
    #[arg(long, value_name = "FILE|URL")]
    pub(crate) memory: Option<String>,
    /// Keep chats in this SQLite file or at this Postgres URL [default: in your data folder]
    #[arg(long, value_name = "FILE|URL")]
    pub(crate) chats: Option<String>,
    /// A JSON file of mcpServers, whose tools the agent can call
    #[arg(long, value_name = "FILE", value_hint = FilePath)]
    pub(crate) mcp: Option<PathBuf>,
    /// The only tools that need approval, or none [default: all]
    #[arg(long, value_name = "TOOLS", value_delimiter = ',')]
    pub(crate) approve: Option<Vec<String>>,
    #[command(flatten)]
    pub(crate) limits: crate::agent::Limits,
}

#[derive(Args)]
pub(crate) struct JournalSource {
    /// The run's journal
    #[arg(value_hint = FilePath)]
    pub(crate) journal: PathBuf,
    /// Keep reading until the run ends or pauses
    #[arg(short, long)]
    pub(crate) follow: bool,
}
