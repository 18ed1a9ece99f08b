//! A server that is a process. It is a child of the gateway, and so shares its keeper and its sandbox.

use std::pin::Pin;
use std::process::Stdio;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::transport::async_rw::AsyncRwTransport;
use rustix::process::{Pid, Signal, kill_process_group};
use segue_model::Servers;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt, ReadBuf};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;

use crate::link::Signs;

const STDERR_PATIENCE: Duration = Duration::from_millis(200);

pub struct Process {
    child: Child,
    stderr: JoinHandle<()>,
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stderr.abort();
        // All of its group, since a launcher such as `npx` is not the server itself.
        if let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// Gives a process that has failed a moment to say why.
pub async fn last_words(process: Option<Process>) {
    if let Some(mut process) = process {
        let _ = tokio::time::timeout(STDERR_PATIENCE, &mut process.stderr).await;
    }
}

pub struct Output(ChildStdout, Arc<Signs>);

impl AsyncRead for Output {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<std::io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
        Poll::Ready(self.1.receive(buffer.filled().len() - before).inspect_err(|_| buffer.set_filled(before)))
    }
}

pub fn start(
    spec: &Value,
    servers: &Servers,
    signs: Arc<Signs>,
) -> Result<(Process, AsyncRwTransport<RoleClient, Output, ChildStdin>), String> {
    let program = spec["command"].as_str().unwrap_or_default();
    let mut command = Command::new(program);
    command.args(spec["args"].as_array().into_iter().flatten().filter_map(Value::as_str)).current_dir(&servers.cwd);
    command.env_clear().envs(&servers.env.0).envs(crate::pairs(&spec["env"])).process_group(0);
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.map_err(|error| format!("`{program}` cannot be started: {error}"))?;
    let ((input, output), mut errors) =
        child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take()).ok_or("it has no pipes")?;
    let transport =
        AsyncRwTransport::new(Output(output, signs.clone()), input).with_max_line_length(crate::MAX_MESSAGE_BYTES);
    let stderr = tokio::spawn(async move {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(length @ 1..) = errors.read(&mut buffer).await {
            signs.note(&String::from_utf8_lossy(&buffer[..length]));
        }
    });
    Ok((Process { child, stderr }, transport))
}
