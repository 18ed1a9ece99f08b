//! An ACP agent with no model behind it. It does what a script says, rightly or wrongly, for the demo and the tests.
//!
//! A prompt that is a JSON array of [`Step`]s is played as the turn. Everything else comes from the [`Profile`].

mod script;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufWriter, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

pub use script::{Profile, Step};
use serde_json::{Value, json};

/// The argument that makes the binary this agent.
pub const SUBCOMMAND: &str = "scripted-agent";

const RECHECK: Duration = Duration::from_millis(5);

/// Why a script stops early.
enum Halt {
    Cancelled,
    Exit(u8),
    Broken(io::Error),
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Broken(error)
    }
}

struct Agent {
    input: Receiver<Value>,
    /// Requests that came while a script was playing.
    waiting: VecDeque<Value>,
    output: BufWriter<io::Stdout>,
    session: Value,
    /// How many sessions it has made.
    opened: u64,
    /// The id of the request that is being served, until it has been answered.
    serving: Option<Value>,
    requests: u64,
    /// The answer to its latest request.
    answer: Value,
    terminal: Value,
    version: u64,
    /// The prompt is acknowledged, and its end is owed as an idle. A profile that handles prompts does all that itself.
    in_v2_turn: bool,
    deaf: bool,
    cancelled: bool,
}

/// Serves stdin and stdout until either closes, and returns the exit status.
pub fn serve(profile: &Profile) -> io::Result<u8> {
    let mut agent = Agent {
        input: listen(profile)?,
        waiting: VecDeque::new(),
        output: BufWriter::new(io::stdout()),
        session: Value::Null,
        opened: 0,
        serving: None,
        requests: 0,
        answer: Value::Null,
        terminal: Value::Null,
        version: 1,
        in_v2_turn: false,
        deaf: false,
        cancelled: false,
    };
    while let Some(frame) = agent.waiting.pop_front().or_else(|| agent.input.recv().ok()) {
        let served = agent.serve(&frame, profile);
        agent.output.flush()?;
        match served {
            Err(Halt::Exit(status)) => return Ok(status),
            Err(Halt::Broken(error)) => return Err(error),
            Ok(()) | Err(Halt::Cancelled) => {}
        }
    }
    Ok(0)
}

fn listen(profile: &Profile) -> io::Result<Receiver<Value>> {
    let append = |path| std::fs::OpenOptions::new().create(true).append(true).open(path);
    let own = profile.journals.as_ref().map(|dir| dir.join(format!("scripted-{}.jsonl", std::process::id())));
    let mut journals = profile.journal.iter().chain(&own).map(append).collect::<io::Result<Vec<_>>>()?;
    let (longest, (sender, receiver)) = (profile.longest_line.unwrap_or(usize::MAX), mpsc::channel());
    std::thread::spawn(move || {
        for line in io::stdin().lock().lines().map_while(Result::ok) {
            if line.len() > longest {
                std::process::exit(1);
            }
            journals.iter_mut().for_each(|journal| drop(journal.write_all(format!("{line}\n").as_bytes())));
            let _ = sender.send(serde_json::from_str(&line).unwrap_or_default());
        }
    });
    Ok(receiver)
}

impl Agent {
    fn serve(&mut self, frame: &Value, profile: &Profile) -> Result<(), Halt> {
        let (Some(method), Some(id)) = (frame["method"].as_str(), frame.get("id")) else { return Ok(()) };
        (self.serving, self.deaf, self.cancelled) = (Some(id.clone()), false, false);
        self.opened += u64::from(matches!(method, "session/new" | "session/fork"));
        let fresh = format!("scripted-{}-{}", std::process::id(), self.opened).into();
        self.session = frame["params"].get("sessionId").filter(|_| method != "session/fork").cloned().unwrap_or(fresh);
        let texts =
            frame["params"]["prompt"].as_array().into_iter().flatten().filter_map(|block| block["text"].as_str());
        let prompt = texts
            .clone()
            .find(|text| text.starts_with('['))
            .or(texts.clone().find(|text| !text.starts_with("<brief>")));
        self.in_v2_turn = self.version == 2 && method == "session/prompt" && !profile.on.contains_key(method);
        if self.in_v2_turn {
            let message = json!({"jsonrpc": "2.0", "id": id, "result": {"messageId": format!("user-{id}")}});
            writeln!(self.output, "{message}")?;
            self.update(&json!({"sessionUpdate": "state_update", "state": "running"}))?;
        }
        let steps = match (prompt.filter(|text| text.starts_with('[')), profile.on.get(method)) {
            (Some(script), _) => serde_json::from_str(script)
                .unwrap_or_else(|error| vec![Step::Fail(json!({"code": -32602, "message": error.to_string()}))]),
            (None, Some(steps)) => steps.clone(),
            (None, None) => prompt
                .map(|text| Step::Say(format!("I am scripted, and can only repeat you: {text}")))
                .into_iter()
                .collect(),
        };
        let result = match (self.play(&steps), method) {
            (Err(Halt::Cancelled), _) => json!({"stopReason": "cancelled"}),
            (Err(halt), _) => return Err(halt),
            (_, "initialize") => {
                let offered = frame["params"]["protocolVersion"].as_u64().unwrap_or(1);
                let Some(version) = profile.protocols.iter().filter(|version| **version <= offered).max() else {
                    return Ok(
                        self.reply("error", &json!({"code": -32022, "message": "Unsupported protocol version"}))?
                    );
                };
                self.version = *version;
                profile.introduction(*version)
            }
            (_, "session/new" | "session/fork") => profile.new_session(&self.session),
            (_, "session/load" | "session/resume") => json!({"modes": profile.modes()}),
            (_, "session/prompt") => json!({"stopReason": "end_turn"}),
            (
                _,
                "session/set_mode"
                | "session/set_model"
                | "session/set_config_option"
                | "session/close"
                | "authenticate"
                | "auth/login",
            ) => json!({}),
            _ => return Ok(self.reply("error", &json!({"code": -32601, "message": "Method not found"}))?),
        };
        Ok(self.reply("result", &result)?)
    }

    fn play(&mut self, steps: &[Step]) -> Result<(), Halt> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Result<(), Halt> {
        match step {
            Step::Say(text) => self.chunk("agent_message_chunk", text)?,
            Step::Think(text) => self.chunk("agent_thought_chunk", text)?,
            Step::Update(update) => self.update(update)?,
            Step::UpdateIn(session, update) => {
                let own = std::mem::replace(&mut self.session, session.as_str().into());
                self.update(update)?;
                self.session = own;
            }
            Step::Raw(text) => {
                let id = self.serving.take_if(|_| text.contains("$ID")).unwrap_or_default();
                self.output.write_all(text.replace("$ID", &id.to_string()).as_bytes())?;
            }
            Step::Stderr(text) => io::stderr().write_all(text.as_bytes())?,
            Step::Call { method, params, id } => self.call(method, params, id.as_ref())?,
            Step::Report => self.chunk("agent_message_chunk", &format!("{}\n", self.answer))?,
            Step::Shell(line) => {
                self.output.flush()?;
                let ran = std::process::Command::new("/bin/sh").args(["-c", line]).stderr(io::stderr()).output()?;
                self.answer = String::from_utf8_lossy(&ran.stdout).trim_end().into();
            }
            Step::Repeat(times, steps) => (0..*times).try_for_each(|_| self.play(steps))?,
            Step::IfExists(path, steps) if path.exists() => self.play(steps)?,
            Step::IfExists(..) => {}
            Step::Sleep(millis) => {
                let end = Instant::now() + Duration::from_millis(*millis);
                self.wait(|_| Instant::now() >= end)?;
            }
            Step::WaitFor(path) => self.wait(|_| path.exists())?,
            Step::Hang => self.wait(|_| false)?,
            Step::Take(result) => {
                while self.waiting.is_empty() {
                    let mut looked = false;
                    self.wait(|_| std::mem::replace(&mut looked, true))?;
                }
                let id = self.waiting.pop_front().unwrap_or_default()["id"].take();
                writeln!(self.output, "{}", json!({"jsonrpc": "2.0", "id": id, "result": result}))?;
            }
            Step::IgnoreCancel => self.deaf = true,
            Step::Reply(result) => self.reply("result", result)?,
            Step::Fail(error) => self.reply("error", error)?,
            Step::Exit(status) => return Err(Halt::Exit(*status)),
        }
        Ok(())
    }

    fn call(&mut self, method: &str, params: &Value, id: Option<&Value>) -> Result<(), Halt> {
        self.requests += 1;
        let id = id.cloned().unwrap_or(format!("r{}", self.requests).into());
        let mut params = params.as_object().cloned().unwrap_or_default();
        params.insert("sessionId".into(), self.session.clone());
        if method.starts_with("terminal/") && method != "terminal/create" {
            params.entry("terminalId").or_insert(self.terminal.clone());
        }
        writeln!(self.output, "{}", json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}))?;
        let mut answer = None;
        // Even a cancelled turn's request gets its answer, so this waits for it.
        let deaf = std::mem::replace(&mut self.deaf, true);
        self.wait(|frame| {
            answer = frame
                .filter(|frame| frame["id"] == id)
                .map(|frame| frame.get("error").unwrap_or(&frame["result"]).clone());
            answer.is_some()
        })?;
        (self.answer, self.deaf) = (answer.unwrap_or_default(), deaf);
        self.terminal = self.answer.get("terminalId").unwrap_or(&self.terminal).clone();
        self.check_cancel()
    }

    /// Waits until `done`, which is shown each response that comes meanwhile.
    fn wait(&mut self, mut done: impl FnMut(Option<&Value>) -> bool) -> Result<(), Halt> {
        self.output.flush()?;
        let mut response = None;
        while !done(response.take().as_ref()) {
            match self.input.recv_timeout(RECHECK) {
                Ok(frame) if frame["method"] == "session/cancel" => self.cancelled = true,
                Ok(frame) if frame.get("method").is_some() => self.waiting.push_back(frame),
                Ok(frame) => response = Some(frame),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(Halt::Exit(0)),
            }
            self.check_cancel()?;
        }
        Ok(())
    }

    fn check_cancel(&self) -> Result<(), Halt> {
        if self.cancelled && !self.deaf { Err(Halt::Cancelled) } else { Ok(()) }
    }

    fn chunk(&mut self, kind: &str, text: &str) -> io::Result<()> {
        let (session, text) = (&self.session, Value::from(text));
        let update = format_args!(r#"{{"sessionUpdate":"{kind}","content":{{"type":"text","text":{text}}}}}"#);
        writeln!(
            self.output,
            r#"{{"jsonrpc":"2.0","method":"session/update","params":{{"sessionId":{session},"update":{update}}}}}"#
        )
    }

    fn update(&mut self, update: &Value) -> io::Result<()> {
        let params = json!({"sessionId": self.session, "update": update});
        let frame = json!({"jsonrpc": "2.0", "method": "session/update", "params": params}).to_string();
        writeln!(self.output, "{}", frame.replace(r#""$TERMINAL""#, &self.terminal.to_string()))
    }

    fn reply(&mut self, field: &str, value: &Value) -> io::Result<()> {
        if self.in_v2_turn && self.serving.take().is_some() {
            let fields = if field == "error" { &json!({"stopReason": "error", "error": value}) } else { value };
            let idle = json!({"sessionUpdate": "state_update", "state": "idle"});
            return self.update(&script::with(idle, &fields.as_object().cloned().unwrap_or_default()));
        }
        self.serving
            .take()
            .map_or(Ok(()), |id| writeln!(self.output, "{}", json!({"jsonrpc": "2.0", "id": id, field: value})))
    }
}
