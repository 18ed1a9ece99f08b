//! The speech process: started when a recording comes, and ended when none has for a while. It holds no work of its own.

use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use segue_config::{Config, Speech};
use segue_model::media::{TRANSCRIPT, UNHEARD};
use segue_model::{
    Environment, Error, ErrorKind, Heard, Hearing, Prompt, Result, SPEECH_SUBCOMMAND, SpeechReply, SpeechRequest,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::time::{Instant, timeout};

use crate::{Hub, lock};

const IDLE: Duration = Duration::from_secs(600);
const PATIENCE: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Ears {
    process: tokio::sync::Mutex<Option<Process>>,
    state: Mutex<Hearing>,
}

struct Process {
    _child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    model: Option<String>,
    used: Instant,
}

fn lost(cause: impl std::fmt::Display) -> Error {
    Error::internal(format!("the speech process has failed: {cause}"))
}

impl Hub {
    pub fn hearing(&self) -> Hearing {
        lock(&self.ears.state).clone()
    }

    /// Without a recording, it only loads the model.
    pub async fn hear(
        self: &Arc<Self>,
        base64: Option<&str>,
        hints: Vec<String>,
        phrases: Vec<String>,
        env: &Environment,
    ) -> Result<Heard> {
        let recording =
            STANDARD.decode(base64.unwrap_or_default()).map_err(|_| Error::usage("the recording is not base64"))?;
        let Speech { model, language } = Config::load(&self.home.config_file)?.speech;
        let request = SpeechRequest { bytes: recording.len(), hints, phrases, language, warm: base64.is_none() };
        let mut kept = self.ears.process.lock().await;
        let is_first = kept.is_none();
        let (mut process, heard) = loop {
            let old = kept.take().filter(|process| process.model == model);
            let is_new = old.is_none();
            let mut process = old.map_or_else(|| self.start_hearing(model.clone(), env), Ok)?;
            match self.ask_process(&mut process, &request, &recording).await {
                // It may have died while it was idle.
                Err(error) if error.kind == ErrorKind::Internal && !is_new => {}
                heard => break (process, heard),
            }
        };
        process.used = Instant::now();
        // The next may come with the environment that a download lacked.
        let has_model = heard.is_ok()
            || (self.hearing() == Hearing::On && heard.as_ref().is_err_and(|error| error.kind == ErrorKind::Usage));
        *lock(&self.ears.state) = if has_model { Hearing::On } else { Hearing::Off };
        *kept = has_model.then_some(process);
        if is_first && has_model {
            tokio::spawn(self.clone().rest_ears());
        }
        heard
    }

    fn start_hearing(&self, model: Option<String>, env: &Environment) -> Result<Process> {
        let is_needed = |name: &str| {
            ["HF_", "SSL_CERT_", "RAYON_"].iter().any(|start| name.starts_with(start))
                || name.to_lowercase().ends_with("_proxy")
                || name == "HOME"
        };
        let mut command = tokio::process::Command::new(&self.binary);
        command.arg(SPEECH_SUBCOMMAND).arg("--cache").arg(self.home.models_dir());
        command.args(model.iter().map(|model| format!("--model={model}")));
        command.env_clear().envs(env.0.iter().filter(|(name, _)| is_needed(name))).kill_on_drop(true);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(lost)?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or_else(|| lost("it has no pipes"))?;
        *lock(&self.ears.state) = Hearing::Off;
        Ok(Process { _child: child, input, output: BufReader::new(output).lines(), model, used: Instant::now() })
    }

    async fn ask_process(&self, process: &mut Process, request: &SpeechRequest, recording: &[u8]) -> Result<Heard> {
        let message = [&serde_json::to_vec(request)?, &b"\n"[..], recording].concat();
        timeout(PATIENCE, process.input.write_all(&message)).await.map_err(lost)?.map_err(lost)?;
        loop {
            let line = timeout(PATIENCE, process.output.next_line()).await.map_err(lost)?.map_err(lost)?;
            match serde_json::from_str(&line.ok_or_else(|| lost("it has ended"))?)? {
                SpeechReply::Downloading { done, total, .. } => {
                    *lock(&self.ears.state) = Hearing::Downloading { done, total }
                }
                SpeechReply::Heard(heard) => return Ok(heard),
                SpeechReply::Failed { error } => return Err(error),
            }
        }
    }

    async fn rest_ears(self: Arc<Self>) {
        loop {
            let mut kept = self.ears.process.lock().await;
            if kept.take_if(|process| process.used.elapsed() >= IDLE).is_some() {
                *lock(&self.ears.state) = Hearing::Off;
            }
            let Some(used) = kept.as_ref().map(|process| process.used) else { return };
            drop(kept);
            tokio::time::sleep_until(used + IDLE).await;
        }
    }

    /// Puts its words beside each recording, unless every agent that may get the prompt is known to take audio.
    pub(crate) async fn transcribe_for(self: &Arc<Self>, prompt: &mut Prompt) -> Result<()> {
        let is_unheard = |block: &serde_json::Value| block["type"] == "audio" && block["_meta"][TRANSCRIPT].is_null();
        if !prompt.content.iter().any(is_unheard) {
            return Ok(());
        }
        crate::settings::check_sizes(prompt)?;
        let Ok((thread, settings)) = self.would_run_with(prompt.clone()) else { return Ok(()) };
        let rows = self.agents(prompt.env.get("PATH").unwrap_or_default(), &settings.cwd)?;
        let takes_audio = |agent: &String| {
            rows.iter()
                .any(|row| row.id == crate::settings::with_model(agent).0 && row.capabilities.audio == Some(true))
        };
        if std::iter::once(&settings.agent).chain(&settings.fallback).all(takes_audio) {
            return Ok(());
        }
        let (hints, _errand) = (self.file_names(thread.as_ref(), &settings.root), self.errand());
        for block in prompt.content.iter_mut().filter(|block| is_unheard(block)) {
            let (key, text) = match self
                .hear(Some(block["data"].as_str().unwrap_or_default()), hints.clone(), vec![], &prompt.env)
                .await
            {
                Ok(heard) if heard.text.is_empty() => (UNHEARD, "it has no speech in it".into()),
                Ok(heard) => (TRANSCRIPT, heard.text),
                Err(error) => (UNHEARD, error.message),
            };
            let mut meta = block["_meta"].as_object().cloned().unwrap_or_default();
            meta.insert(key.into(), text.into());
            block["_meta"] = meta.into();
        }
        Ok(())
    }

    /// Names that someone working there is likely to say: of the files that the thread last changed, then of those at the top.
    pub fn file_names(&self, thread: Option<&segue_model::ThreadInfo>, root: &std::path::Path) -> Vec<String> {
        const MOST: usize = 8;
        let last = thread.and_then(|thread| self.store.turn(&thread.id, thread.turns).ok()??.snapshot);
        let changed = last.into_iter().flat_map(|snapshot| snapshot.paths).map(std::path::PathBuf::from);
        let at_top =
            ignore::WalkBuilder::new(root).max_depth(Some(1)).build().flatten().skip(1).map(|entry| entry.into_path());
        changed
            .take(MOST)
            .chain(at_top.take(MOST))
            .filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
            .collect()
    }
}
