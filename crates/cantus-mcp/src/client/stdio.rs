//! A server as a child process.

#[cfg(unix)]
use std::os::fd::OwnedFd as PipeEnd;
#[cfg(windows)]
use std::os::windows::io::OwnedHandle as PipeEnd;
use std::{env, ffi::OsString, io};

use rmcp::transport::{
    TokioChildProcess,
    child_process::process_wrap::tokio::{CommandWrap, CommandWrapper},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
};

use super::{mend::mend, target::Target};
use crate::{MAX_MESSAGE_BYTES, McpError, McpErrorKind as Kind};

/// What programs need to start, on Unix and on Windows.
const BASIC_ENV: [&str; 10] = [
    "APPDATA",
    "HOME",
    "LANG",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "SYSTEMROOT",
    "TEMP",
    "TMPDIR",
    "USERPROFILE",
];

pub(super) fn transport(
    target: &Target,
    program: &OsString,
    args: &[OsString],
) -> Result<TokioChildProcess, McpError> {
    let mut command = Command::new(program);
    if !target.inherits_env {
        let basic = BASIC_ENV.iter().filter_map(|name| Some((name, env::var_os(name)?)));
        command.env_clear().envs(basic);
    }
    if let Some(directory) = &target.directory {
        command.current_dir(directory);
    }
    command.args(args).envs(target.env.iter().cloned()).kill_on_drop(true);
    let mut command = CommandWrap::from(command);
    command.wrap(MendedOutput);
    TokioChildProcess::new(command)
        .map_err(|error| target.error(Kind::Unavailable, &format!("cannot start it: {error}")))
}

/// Puts a pipe of our own between the child's output and rmcp, which reads only a `ChildStdout`.
#[derive(Debug)]
struct MendedOutput;

impl CommandWrapper for MendedOutput {
    fn post_spawn(
        &mut self,
        _: &mut Command,
        child: &mut Child,
        _: &CommandWrap,
    ) -> io::Result<()> {
        let (reader, writer) = io::pipe()?;
        let reader = ChildStdout::from_std(PipeEnd::from(reader).into())?;
        let writer = ChildStdin::from_std(PipeEnd::from(writer).into())?;
        if let Some(output) = child.stdout.replace(reader) {
            tokio::spawn(copy_mended(BufReader::new(output), writer));
        }
        Ok(())
    }
}

async fn copy_mended(mut from: BufReader<ChildStdout>, mut to: ChildStdin) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        if (&mut from).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        // A line that passes the limit goes on in pieces, and rmcp refuses it.
        if line.pop_if(|last| *last == b'\n').is_some() {
            line = (mend(&String::from_utf8_lossy(&line)) + "\n").into();
        }
        to.write_all(&line).await?;
    }
}
