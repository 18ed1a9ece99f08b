//! An agent that is run for a moment outside any thread: to probe it, to sign in, or to list, load or fork its sessions.
//!
//! It goes through the same session as a turn's, but nothing is committed. If the daemon dies, the next one ends it.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use segue_acp::{Framer, RpcError, Version, code};
use segue_agents::{Agent, Attempt, Lesson, Out, Place, Purpose, Session, Signal, Wanted, mask};
use segue_config::{Config, Span};
use segue_keeper::{Address, Order, Orders, Report, Reports, Streams};
use segue_model::{
    Actor, Allow, Caller, CheckupStep, Choices, Draft, Drafts, Ending, Environment, Error, Event, HOME_STREAM, Login,
    Millis, Outcome, Result, SessionRef, Topic,
};
use serde_json::Value;

use crate::{Hub, links, now};

/// A person may be in a browser for this long.
const SIGN_IN: Millis = 600_000;

/// A session takes a second or two once the agent has started. A signed-out agent may never answer.
const SESSION: Millis = 20_000;

pub const MAX_LISTED: usize = 2000;
const MAX_OUTPUT_BYTES: u64 = 512 << 20;

/// The step at which it failed, and how.
type Failure = (&'static str, Box<Ending>);

pub struct Trial<'a> {
    hub: &'a Arc<Hub>,
    name: &'a str,
    config: &'a Config,
    caller: &'a Caller,
    pub steps: Vec<CheckupStep>,
    /// The session to load or fork. The agent is started in its directory.
    pub previous: Option<SessionRef>,
    pub listed: Vec<Value>,
    pub replay: Vec<Draft>,
    live: Option<Live>,
}

struct Live {
    address: Address,
    orders: Orders,
    reports: Reports,
    session: Session,
    attempt: Attempt,
    framer: Framer,
    written: u64,
    unconfirmed: Option<u64>,
    surroundings: Surroundings,
    /// What it writes to stderr is for the user, who is signing in.
    relays: bool,
}

#[derive(Default)]
struct Surroundings {
    env: Environment,
    frames: Vec<String>,
    lessons: Vec<Lesson>,
    drafts: Drafts,
    listed: Vec<Value>,
    stderr: String,
    stderr_total: u64,
}

impl Surroundings {
    fn step<T>(&mut self, step: impl FnOnce(&mut Out) -> T) -> T {
        let (frames, lessons) = (&mut self.frames, &mut self.lessons);
        step(&mut Out { now: now(), drafts: &mut self.drafts, frames, lessons, stderr: &self.stderr, env: &self.env })
    }
}

impl<'a> Trial<'a> {
    pub fn new(hub: &'a Arc<Hub>, name: &'a str, config: &'a Config, caller: &'a Caller) -> Self {
        Self { hub, name, config, caller, steps: vec![], previous: None, listed: vec![], replay: vec![], live: None }
    }

    pub fn agent(&self) -> Result<Agent> {
        self.hub.with_catalog(self.config, &self.caller.env, &self.caller.cwd, |catalog| catalog.installed(self.name))
    }

    pub fn session_id(&self) -> Option<String> {
        self.live.as_ref()?.session.id().map(str::to_owned)
    }

    pub fn version(&self) -> Option<Version> {
        self.live.as_ref().map(|live| live.session.version())
    }

    /// Starts the agent, as often as that takes, and brings it as far as `purpose` goes.
    pub async fn run(&mut self, purpose: Purpose, mut attempt: Attempt) -> Result<(), Failure> {
        loop {
            self.steps.clear();
            let agent = self.agent().map_err(|error| ("find", Ending::from(error).into()))?;
            attempt.launches += 1;
            self.start(&agent, purpose, attempt).await.map_err(|error| ("start", Ending::from(error).into()))?;
            let stopped = self.drive(self.config.limits.startup_timeout.0).await;
            let around = self.live.as_mut().map(|live| &mut live.surroundings);
            let taken =
                around.map(|around| (take(&mut around.lessons), take(&mut around.listed), around.drafts.take()));
            let lessons;
            (lessons, self.listed, self.replay) = taken.unwrap_or_default();
            self.hub.learn(&agent, lessons).map_err(|error| ("store", Ending::from(error).into()))?;
            attempt = match stopped {
                None => return Ok(()),
                Some((_, Signal::Restart(attempt))) => attempt,
                Some((step, signal)) => return Err((step, self.ending(signal))),
            };
            self.end().await;
        }
    }

    pub async fn login(&mut self, method: Option<&str>) -> Result<Login> {
        let failed =
            |ending: Box<Ending>| Error { hint: ending.hint, ..Error::internal(ending.detail.unwrap_or_default()) };
        self.run(Purpose::Introduction, Attempt::default()).await.map_err(|(_, ending)| failed(ending))?;
        let agent = self.agent()?;
        let Some(live) = &mut self.live else { return Ok(Login::Done) };
        let attempt = Attempt { version: Some(live.session.version()), ..live.attempt.clone() };
        match agent.login(method, &attempt, &self.caller.env)? {
            Ok(left_to_the_user) => return Ok(left_to_the_user),
            Err(method) => live.surroundings.step(|out| live.session.sign_in(&method, out)),
        }
        live.relays = true;
        match self.drive(SIGN_IN).await.map(|(_, signal)| self.ending(signal)) {
            Some(ending) if ending.outcome != Outcome::Done => Err(Error { hint: None, ..failed(ending) }),
            _ => Ok(Login::Done),
        }
    }

    fn ending(&self, signal: Signal) -> Box<Ending> {
        let Signal::Ended { mut ending, .. } = signal else { return Ending::new(Outcome::Failed).into() };
        if let Some(Surroundings { env, stderr, .. }) = self.live.as_ref().map(|live| &live.surroundings) {
            ending.detail = ending.detail.map(|detail| mask(&detail, env));
            ending.stderr = Some(mask(stderr.trim(), env)).filter(|stderr| !stderr.is_empty());
        }
        if matches!(ending.outcome, Outcome::Failed | Outcome::Crashed) && !ending.misuse {
            ending.hint = Some("Check that its command works by itself, and that it is up to date.".into());
        }
        ending
    }

    async fn start(&mut self, agent: &Agent, purpose: Purpose, attempt: Attempt) -> Result<()> {
        if self.hub.is_halting() {
            return Err(crate::unavailable());
        }
        // An empty directory, so that no project's hooks or settings come into it.
        let empty = self.hub.probe_dir();
        std::fs::create_dir_all(&empty).map_err(|error| Error::file("create", &empty, error))?;
        let own = self.previous.as_ref().map(|previous| previous.cwd.clone());
        let cwd = own.clone().filter(|_| !agent.is_remote()).unwrap_or(empty);
        let (choices, meta) = (Choices::default(), Default::default());
        let command = agent.command(&choices, &attempt)?;
        self.passed("find", mask(&command.join(" "), &self.caller.env));
        let mut surroundings = Surroundings {
            env: agent.environment(&self.caller.env, &BTreeMap::new(), &cwd)?.0,
            ..Surroundings::default()
        };
        let place = Place {
            purpose,
            cwd: own.or(agent.remote_cwd("/".as_ref())).unwrap_or(if purpose == Purpose::List {
                self.caller.cwd.clone()
            } else {
                cwd.clone()
            }),
            previous: self.previous.clone(),
            remote: agent.is_remote(),
            ..Place::default()
        };
        let wanted = Wanted { allow: Allow::All, choices: &choices, meta: &meta };
        let session = surroundings.step(|out| Session::start(agent, attempt.clone(), place, wanted, out))?;
        let address = self.hub.keeper(&links::new_keeper_id());
        let (mut orders, reports) = self.hub.spawn_keeper(&address).await.map_err(Error::internal)?;
        let _ = orders.send(&[links::start_order(command, cwd, surroundings.env.clone(), Streams::Dialogue)]).await;
        self.live = Some(Live {
            address,
            orders,
            reports,
            session,
            attempt,
            framer: Framer::default(),
            written: 0,
            unconfirmed: None,
            surroundings,
            relays: false,
        });
        Ok(())
    }

    fn passed(&mut self, step: &str, detail: String) {
        self.steps.push(CheckupStep { step: step.into(), ok: true, detail, hint: None, stderr: None });
    }

    /// Goes on until the session waits for nothing more. Otherwise returns what stopped it, and at which step.
    async fn drive(&mut self, patience: Millis) -> Option<(&'static str, Signal)> {
        let mut began = now();
        loop {
            let live = self.live.as_mut()?;
            let step = live.session.starting_step().filter(|_| live.surroundings.listed.len() < MAX_LISTED)?;
            live.flush().await;
            let limit = if matches!(step, "session/new" | "session/list") { patience.min(SESSION) } else { patience };
            let left = Duration::from_millis(live.session.deadline().unwrap_or(began + limit).saturating_sub(now()));
            let signal = match tokio::time::timeout(left, live.reports.next()).await {
                Ok(Some(report)) => live.take(report, self.hub),
                Ok(None) => Some(Signal::fatal(Ending::because(Outcome::Interrupted, "it was ended from outside"))),
                Err(_) if live.session.deadline().is_some() => live.surroundings.step(|out| live.session.tick(out)),
                Err(_) => {
                    let ending = Ending::because(Outcome::TimedOut, format!("there was no answer in {}", Span(limit)));
                    Some(Signal::fatal(
                        ending.hint("It may be signed out, or downloading something. Try its own command once."),
                    ))
                }
            };
            if let Some(signal) = signal {
                return Some((step, signal));
            }
            if live.session.starting_step() != Some(step) {
                let version = live.session.version() as u8;
                self.passed(
                    step,
                    format!("ACP v{version}, {} ms", now().saturating_sub(std::mem::replace(&mut began, now()))),
                );
            }
        }
    }

    /// Ends the agent, and returns when nothing of it is left.
    pub async fn end(&mut self) {
        let Some(mut live) = self.live.take() else { return };
        live.surroundings.step(|out| live.session.close(out));
        let grace_ms = if live.surroundings.frames.is_empty() { 0 } else { 1000 };
        live.flush().await;
        let _ = live.orders.send(&[Order::Release { grace_ms }]).await;
        while live.reports.next().await.is_some() {}
        links::end_keeper(live.address).await;
    }
}

impl Live {
    async fn flush(&mut self) {
        if let Some(offset) = self.unconfirmed.take() {
            let _ = self.orders.send(&[Order::Confirm { offset }]).await;
        }
        for frame in take(&mut self.surroundings.frames) {
            self.written += 1;
            let _ = self.orders.send(&[Order::Write { number: self.written, bytes: (frame + "\n").into() }]).await;
        }
    }

    fn take(&mut self, report: Report, hub: &Hub) -> Option<Signal> {
        let (session, around) = (&mut self.session, &mut self.surroundings);
        let (mut stopped, mut told) = (None, vec![]);
        match report {
            Report::Hello { .. } => {}
            Report::Exited(exit) => stopped = Some(around.step(|out| session.exited(&links::session_exit(&exit), out))),
            Report::Stderr { total, tail } => {
                around.stderr = String::from_utf8_lossy(&tail).into_owned();
                told.push(
                    segue_model::tail(
                        &around.stderr,
                        (total - std::mem::replace(&mut around.stderr_total, total)) as usize,
                    )
                    .to_owned(),
                );
            }
            Report::Output { offset, .. } if offset > MAX_OUTPUT_BYTES => {
                stopped = Some(Signal::fatal(Error::internal(format!(
                    "it sent over {} MiB, which is the limit",
                    MAX_OUTPUT_BYTES >> 20
                ))));
            }
            Report::Output { offset, bytes, .. } => {
                self.unconfirmed = Some(offset + bytes.len() as u64);
                let fed = self.framer.feed(&bytes, |frame| {
                    if let segue_acp::Frame::Noise(text) = frame {
                        told.push(text.to_owned());
                    }
                    match around.step(|out| session.receive(frame, out)) {
                        Some(Signal::Elicitation(request, ask)) => {
                            let shown =
                                ask.url.as_ref().filter(|_| self.relays).map(|url| format!("{} {url}", ask.title));
                            around.frames.push(segue_acp::result(
                                &request,
                                segue_acp::elicitation_reply(Some(shown.is_some()), None),
                            ));
                            told.extend(shown);
                        }
                        Some(Signal::Permission(request, _) | Signal::Callback(request, _)) => {
                            around
                                .frames
                                .push(segue_acp::error(&request, &RpcError::new(code::CANCELLED, "Request cancelled")));
                        }
                        Some(Signal::Listed(page)) => {
                            around.listed.extend(page["sessions"].as_array().into_iter().flatten().cloned())
                        }
                        Some(signal @ (Signal::Restart(_) | Signal::Ended { .. })) => {
                            stopped = stopped.take().or(Some(signal));
                        }
                        _ => {}
                    }
                });
                stopped = stopped.or(fed.err().map(|error| Signal::fatal(Error::internal(error))));
            }
        }
        for text in told.iter().map(|text| text.trim()).filter(|text| self.relays && !text.is_empty()) {
            let _ = hub.record(
                HOME_STREAM,
                Actor::Agent,
                Event::Note { topic: Topic::SignIn, text: mask(text, &around.env) },
                None,
            );
        }
        stopped
    }
}
