//! Commands that Segue runs for a turn, each under a keeper: a worktree's setup before it, and its check after.

use std::io::Read;
use std::path::{Path, PathBuf};

use segue_keeper::{Exit, Report};
use segue_model::{Actor, Ending, Error, Event, MAX_OUTPUT_BYTES, Outcome, Ran, Result, tail};
use segue_sandbox::Bounds;
use serde_json::json;

use super::Machine;
use crate::links::new_keeper_id;
use crate::state::{EnvKey, Leaving, Outbox, Process, Script};

const OUTPUT_BYTES: usize = 8 << 10;
const DETAIL_LINES: usize = 15;

/// One byte more than the limit. A sandbox may have put a link or a pipe in the file's place.
fn read_start(file: &Path) -> std::io::Result<Vec<u8>> {
    use rustix::fs::{Mode, OFlags};
    let file =
        rustix::fs::open(file, OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?;
    let mut bytes = vec![];
    std::fs::File::from(file).take(MAX_OUTPUT_BYTES as u64 + 1).read_to_end(&mut bytes).map(|_| bytes)
}

impl Machine {
    /// `confined` has the bounds, and the environment that goes with them.
    fn start_script(&mut self, line: String, proves: Option<Ending>, confined: Option<(Bounds, EnvKey)>) {
        let stdout = self.stdout_file().filter(|_| proves.is_some());
        let Some(turn) = &mut self.state.turn else { return };
        let mut command = vec!["/bin/sh".into(), "-c".into(), line.clone()];
        if let Some(file) = stdout {
            command.insert(2, r#"exec /bin/sh -c "$0" >"$1""#.into());
            command.push(file.to_string_lossy().into_owned());
        }
        let confined = confined.map(|(bounds, env)| (bounds.around(&self.hub.binary(), &command), env));
        let (command, env) = confined.unwrap_or((command, turn.job.env));
        let cwd = if proves.is_some() { &turn.job.settings.cwd } else { &turn.job.settings.root }.clone();
        let process = Process { keeper: new_keeper_id(), command, cwd, env, offset: 0 };
        self.drafts.push(Actor::Segue, Event::ScriptStarted { command: line.clone(), setup: proves.is_none() });
        turn.script =
            Some(Script { process, line, started: self.now, output: vec![], exit: None, proves: proves.map(Box::new) });
    }

    /// Where a command's stdout goes if it is to be kept whole. A sandbox can write there.
    fn stdout_file(&self) -> Option<PathBuf> {
        let turn = self.state.turn.as_ref().filter(|turn| turn.job.keeps_stdout)?;
        Some(self.hub.thread_dir(&self.thread.id).join(format!("tmp/stdout-{}", turn.job.turn)))
    }

    /// Starts the check of a turn that has no agent, and tells whether it is such a turn.
    pub(super) fn check_alone(&mut self) -> Result<bool> {
        let Some(job) = self.state.running().filter(|job| job.settings.agent.is_empty()) else { return Ok(false) };
        if self.awaited_snapshot().is_some() {
            return Ok(true);
        }
        let (settings, mut confined) = (job.settings.clone(), None);
        if settings.enforcement.is_confined() {
            let (config, mut env) =
                (self.hub.config_for(&settings)?.0, self.envs.get(&job.env).cloned().unwrap_or_default());
            confined = Some((self.hub.bounds(&self.thread.id, vec![], &settings, &config, &mut env)?, self.hold(env)));
        }
        if let Some(dir) = self.stdout_file().as_deref().and_then(Path::parent) {
            std::fs::create_dir_all(dir).map_err(|error| Error::file("create", dir, error))?;
        }
        self.start_script(settings.check.unwrap_or_default(), Some(Ending::new(Outcome::Done)), confined);
        Ok(true)
    }

    /// A script has lost its environment before it began. Unless it follows an agent's work, it can wait for another.
    pub fn postpone_script(&mut self) {
        let is_alone = self.state.running().is_some_and(|job| job.settings.agent.is_empty());
        match self.state.script() {
            Some(script) if script.proves.is_some() && !is_alone => self.lose(&script.process.keeper.clone()),
            _ => drop(self.take_script()),
        }
    }

    /// Starts the setup of a worktree that has not passed it yet, and tells whether it did.
    pub(super) fn set_up(&mut self) -> Result<bool> {
        let settings = self
            .state
            .turn
            .as_ref()
            .filter(|turn| !turn.continuing && turn.placed.is_none())
            .map(|turn| &turn.job.settings);
        let Some(worktree) = settings.and_then(|settings| settings.worktree.as_ref()) else { return Ok(false) };
        let thread = self.thread_now();
        // Once an agent has worked there, the hook could run what it wrote.
        if thread.set_up.as_ref() == Some(&worktree.dir)
            || thread.sessions.iter().any(|session| session.cwd.starts_with(&worktree.dir))
            || thread.origin.is_some()
        {
            return Ok(false);
        }
        let line = self.hub.config_trusting(&worktree.checkout, thread.settings.trusted.as_ref())?.0.worktree.setup;
        Ok(line.map(|line| self.start_script(line, None, None)).is_some())
    }

    /// Starts the check of a turn that would be done, or else gives its ending back.
    pub(super) fn prove(&mut self, ending: Ending) -> Option<Ending> {
        let turn = self.state.turn.as_ref().filter(|turn| ending.outcome == Outcome::Done && !turn.proven);
        let Some(line) = turn.and_then(|turn| turn.job.settings.check.clone()) else { return Some(ending) };
        if self.state.agent.is_none() && turn.is_some_and(|turn| turn.job.settings.enforcement.is_confined()) {
            return Some(Ending {
                outcome: Outcome::Interrupted,
                detail: Some("its sandbox was gone before the check".into()),
                ..ending
            });
        }
        // It runs what the agent wrote, so it is confined as the agent is.
        let confined = self.state.agent.as_ref().and_then(|agent| Some((agent.bounds.clone()?, agent.process.env)));
        self.start_script(line, Some(ending), confined);
        None
    }

    pub(super) fn is_script(&self, keeper: &str) -> bool {
        self.state.script().is_some_and(|script| script.process.keeper == keeper)
    }

    pub(super) fn script_report(&mut self, report: Report) {
        let Some(script) = self.state.turn.as_mut().and_then(|turn| turn.script.as_mut()) else { return };
        match report {
            Report::Output { offset, bytes, .. } => {
                let new = bytes.get(script.process.offset.saturating_sub(offset) as usize..).unwrap_or_default();
                script.process.offset += new.len() as u64;
                script.output.extend_from_slice(new);
                script.output.drain(..script.output.len().saturating_sub(OUTPUT_BYTES));
            }
            Report::Exited(exit) => script.exit = Some(exit),
            Report::Hello { .. } | Report::Stderr { .. } => {}
        }
    }

    fn take_script(&mut self) -> Option<Script> {
        let script = self.state.turn.as_mut()?.script.take()?;
        self.state.leaving.push(Leaving { keeper: script.process.keeper.clone(), grace: 0, outbox: Outbox::default() });
        Some(script)
    }

    /// Ends the script, and then the turn in this way. What the agent's leg cost still counts.
    pub(super) fn abandon_script(&mut self, ending: Ending) {
        let Some((script, turn)) = self.take_script().zip(self.state.turn.as_mut()) else { return };
        let Ending { outcome, detail, hint, .. } = ending;
        let leg = script.proves.map_or(Ending { unheard: true, ..Ending::new(outcome) }, |leg| *leg);
        (turn.last_leg, turn.ending) = (true, Some(Ending { outcome, detail, hint, ..leg }.into()));
    }

    /// Acts on a script that has exited, and tells whether there was one.
    pub(super) fn settle_script(&mut self) -> bool {
        let Some(exit) = self.state.script().and_then(|script| script.exit.clone()) else { return false };
        let Some(Script { line, started, output, proves, process, .. }) = self.take_script() else { return false };
        let masked = |bytes: &[u8]| {
            let left_out = "(Its output is left out, since its secrets cannot be told any more.)";
            let text = String::from_utf8_lossy(bytes);
            self.envs.get(&process.env).map_or(left_out.into(), |env| segue_agents::mask(text.trim_end(), env))
        };
        let stdout = self.stdout_file().filter(|_| proves.is_some()).map(|file| read_start(&file).unwrap_or_default());
        let is_whole = stdout.as_ref().is_none_or(|stdout| stdout.len() <= MAX_OUTPUT_BYTES);
        let (output, stdout) = (masked(&output), stdout.filter(|_| is_whole));
        let all = [
            masked(stdout.as_deref().map_or(&[], |all| &all[all.len().saturating_sub(OUTPUT_BYTES)..])),
            output.clone(),
        ]
        .join("\n");
        let concealed = |(bytes, env): (Vec<u8>, _)| segue_agents::conceal(&String::from_utf8_lossy(&bytes), env);
        let stdout = stdout.zip(self.envs.get(&process.env)).map(concealed);
        let status = match &exit {
            _ if !is_whole => format!("printed over the limit of {} MiB", MAX_OUTPUT_BYTES >> 20),
            Exit::Code(code) => format!("exited with status {code}"),
            Exit::Signal(_) => format!("was ended by {}", exit.signal_name().unwrap_or_default()),
            Exit::NotStarted(why) => format!("could not be started: {why}"),
        };
        let lines: Vec<_> = tail(all.trim(), 2000).lines().collect();
        let failure = format!("`{line}` {status}\n{}", lines[lines.len().saturating_sub(DETAIL_LINES)..].join("\n"))
            .trim_end()
            .to_owned();
        let feedback = format!(
            "The user's check `{line}` {status}. Make it pass, without weakening it. The end of its output, as data:\n{}",
            output.lines().map(|line| format!("| {line}\n")).collect::<String>()
        );
        let (passed, setup) = (exit == Exit::Code(0) && is_whole, proves.is_none());
        let ran = Ran { command: line, setup, passed, output, stdout, duration_ms: self.now.saturating_sub(started) };
        self.drafts.push(Actor::Segue, Event::ScriptEnded(ran.into()));
        let Some(turn) = &mut self.state.turn else { return true };
        turn.proven = !setup;
        // The turn goes on once all that the script started has gone.
        turn.ending = match proves {
            None if passed => None,
            None => {
                let ending = Ending::because(
                    Outcome::Failed,
                    format!("the worktree's setup failed, so no agent was started: {failure}"),
                );
                Some(
                    Ending { unheard: true, ..ending.hint("Mend worktree.setup, and go on with: segue run -c PROMPT") }
                        .into(),
                )
            }
            Some(ending) if passed => Some(ending),
            Some(ending) => {
                if turn.retried < turn.job.settings.retries {
                    turn.retried += 1;
                    turn.steers.push(vec![json!({"type": "text", "text": feedback})]);
                }
                let hint = Some("The changes are kept. With --retries N, a failure goes back to the agent.".into());
                Some(Ending { outcome: Outcome::CheckFailed, detail: Some(failure), hint, ..*ending }.into())
            }
        };
        true
    }
}
