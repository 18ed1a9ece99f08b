//! Finding a process for a turn: the thread's own, one that is idle elsewhere, or a new one.

use segue_agents::{Agent, Attempt, Out, Place, Purpose, Session, Wanted};
use segue_model::{Environment, OWN_SERVER, OnAsk, Result, SessionRef, Settings, TOOLS_SUBCOMMAND, Topic, Warmed};
use serde_json::{Map, Value};

use super::agent::POLITE_GRACE;
use super::{Fit, Machine, Submission, Wire};
use crate::links::new_keeper_id;
use crate::policies;
use crate::settings::{directory, mcp_servers};
use crate::state::{LiveAgent, Outbox, Process};

/// What a process is wanted for.
pub struct Order {
    settings: Settings,
    caller: Environment,
    on_ask: OnAsk,
    meta: Map<String, Value>,
    attempt: Attempt,
    has_fallback: bool,
}

impl Order {
    fn wanted(&self) -> Wanted<'_> {
        Wanted { allow: self.settings.allow, choices: &self.settings.choices, meta: &self.meta }
    }

    fn place(&self, previous: Option<SessionRef>) -> Result<Place> {
        let (settings, cwd) = (&self.settings, directory(&self.settings.cwd)?);
        let remote = settings.remote_cwd.is_some();
        let dirs = [&settings.root].into_iter().filter(|root| **root != cwd).chain(&settings.add_dirs);
        Ok(Place {
            purpose: Purpose::Work,
            add_dirs: dirs.filter(|_| !remote).cloned().collect(),
            cwd: settings.remote_cwd.clone().unwrap_or(cwd),
            remote,
            moved_within_root: previous.as_ref().is_some_and(|previous| previous.cwd.starts_with(&settings.root)),
            previous,
            system: settings.system.clone(),
        })
    }
}

impl Machine {
    /// Works towards a process that fits the turn, and tells whether it has one.
    pub(super) fn place_turn(&mut self) -> Result<bool> {
        let Some(turn) = self.state.turn.as_ref().filter(|turn| turn.placed.is_none() || self.state.agent.is_none())
        else {
            return Ok(true);
        };
        let mut order = Order {
            settings: turn.job.settings.clone(),
            caller: self.envs.get(&turn.job.env).cloned().unwrap_or_default(),
            on_ask: turn.job.on_ask,
            meta: turn.job.meta.clone(),
            attempt: turn.attempt.clone(),
            has_fallback: self.has_fallback(),
        };
        let placed = self.place(&mut order)?;
        if let Some(turn) = self.state.turn.as_mut().filter(|_| placed) {
            (turn.placed, turn.attempt) = (Some(self.now), order.attempt);
        }
        Ok(placed)
    }

    /// Starts the agent that a prompt would need, unless the thread is busy.
    pub fn warm(&mut self, Submission { prompt, settings, chain, limits, .. }: Submission) -> Warmed {
        let live = self.state.agent.as_ref().filter(|live| live.settings.agent == settings.agent);
        let commands = live.map(|live| live.session.slash_commands().to_vec()).unwrap_or_default();
        if !self.state.has_work() && (self.state.agent.is_none() || self.is_idle()) {
            self.state.limits = limits;
            self.warming = Some(Order {
                settings: settings.clone(),
                caller: prompt.env,
                // Nobody would see an ask of a spare.
                on_ask: if super::is_spare(&self.thread.id) { OnAsk::DenyRest } else { prompt.on_ask },
                meta: prompt.meta,
                attempt: Attempt::default(),
                has_fallback: chain.len() > 1,
            });
        }
        Warmed { thread: Some(self.thread.id.clone()).filter(|id| !super::is_spare(id)), settings, commands }
    }

    /// What goes wrong here will go wrong again for the turn, which reports it.
    pub(super) fn go_on_warming(&mut self) {
        let Some(mut order) = self.warming.take().filter(|_| !self.state.has_work() && !self.halted) else { return };
        self.warming = matches!(self.place(&mut order), Ok(false)).then_some(order);
    }

    fn place(&mut self, order: &mut Order) -> Result<bool> {
        let (settings, caller) = (&order.settings, &order.caller);
        let (config, _) = self.hub.config_for(settings)?;
        let mut agent =
            self.hub.with_catalog(&config, caller, &settings.cwd, |catalog| catalog.installed(&settings.agent))?;
        // Only now may it be known that a custom command is an agent that never asks.
        let settings = &Settings { enforcement: agent.enforcement(settings)?, ..settings.clone() };
        let (servers, rules) =
            (mcp_servers(&config, settings, caller)?, policies::rules(&config, settings, &self.thread.rules));
        let policy = policies::policy(rules, settings, caller, None);
        agent.hand_rules(&policy, &policies::roots(settings)[0], servers.keys());
        let (mut env, mut left_out) = agent.environment(caller, &servers, &settings.cwd)?;
        let (mut bounds, mut caveats) = (None, Vec::from_iter(agent.caveat(&policy, settings)));
        caveats.extend(self.unmetered(&agent, settings));
        if config.tools.own && !agent.is_remote() && !servers.contains_key(OWN_SERVER) {
            let words =
                [self.hub.binary.clone().into(), TOOLS_SUBCOMMAND.into()].into_iter().chain(self.hub.home.to_args());
            agent.offer_tools(words.map(|word| word.to_string_lossy().into_owned()).collect(), &servers, &mut env);
        } else {
            let behind =
                servers.iter().filter(|(_, server)| server.gateway == Some(true) && server.disabled != Some(true));
            left_out.extend(
                behind.map(|(name, _)| {
                    format!("The MCP server {name} was left out, since {} gets no gateway.", agent.name)
                }),
            );
        }
        if settings.enforcement.is_confined() {
            if super::is_spare(&self.thread.id) {
                return Ok(true);
            }
            if !order.settings.enforcement.is_confined() && self.state.turn.is_some() {
                self.drafts
                    .note(Topic::Policy, format!("{} turns out never to ask, so it runs in a sandbox.", agent.name));
            }
            caveats.extend(crate::sandbox::check()?.map(String::from));
            agent.confine(bounds.insert(self.hub.bounds(
                &self.thread.id,
                agent.state(&env),
                settings,
                &config,
                &mut env,
            )?));
        }
        if order.has_fallback {
            agent.shorten_retries(&mut env);
        }
        let previous = self.thread_now().session_on(&agent.name).cloned();
        let fit = Fit::new(&agent, settings, &env, previous.clone(), order.meta.clone());
        let live = self.state.agent.as_ref().filter(|live| fit.process(live)).map(|live| &live.session);
        let ready =
            live.is_some_and(|live| live.serves(previous.as_ref()) || live.awaits(previous.as_ref(), &order.meta));
        let reopens = !ready && live.is_some_and(|live| live.could_open(previous.as_ref()));
        if !ready && !reopens {
            self.retire_agent(POLITE_GRACE);
            if !self.has_wished && self.hub.has_offer(&self.thread.id, &fit) {
                // Two processes of one agent must not hold its session at once.
                self.wish = self.state.leaving.is_empty().then_some(fit);
                return Ok(false);
            }
        }
        (self.has_wished, self.rulebook) = (false, None);
        let is_first = order.attempt.launches == 0 && self.state.turn.as_ref().is_none_or(|turn| !turn.started_over);
        if self.state.turn.is_some() && is_first {
            caveats.into_iter().for_each(|caveat| self.drafts.note(Topic::Policy, caveat));
        }
        if !ready && is_first {
            agent.billing_note(caller).into_iter().for_each(|note| self.drafts.note(Topic::Billing, note));
            left_out.into_iter().for_each(|note| self.drafts.note(Topic::Fallback, note));
        }
        if !ready && !reopens {
            return self.launch(&agent, env, bounds, order, previous).map(|()| true);
        }
        if let Some(live) = &mut self.state.agent {
            (live.settings, live.on_ask) = (Settings { system: None, ..settings.clone() }, order.on_ask);
            (live.stderr_mark, live.largest_write) = (self.wire.stderr_total, 0);
            live.grants.retain(|grant| grant.lasting && ready);
        }
        if reopens {
            order.attempt.launches += 1;
            let place = order.place(previous)?;
            self.release_terminals();
            self.with_session(|session, out| session.open_next(&agent, place, order.wanted(), out)).transpose()?;
        }
        Ok(true)
    }

    fn launch(
        &mut self,
        agent: &Agent,
        env: Environment,
        bounds: Option<segue_sandbox::Bounds>,
        order: &mut Order,
        previous: Option<SessionRef>,
    ) -> Result<()> {
        order.attempt.launches += 1;
        self.read_memory_ahead(&order.settings.root);
        let (settings, mut frames) = (&order.settings, vec![]);
        let (command, cwd) = (agent.command(&settings.choices, &order.attempt)?, directory(&settings.cwd)?);
        let mut out = Out {
            now: self.now,
            drafts: &mut self.drafts,
            frames: &mut frames,
            lessons: &mut self.lessons,
            stderr: "",
            env: &env,
        };
        let session = Session::start(agent, order.attempt.clone(), order.place(previous)?, order.wanted(), &mut out)?;
        self.wire = Wire { traffic: std::mem::take(&mut self.wire.traffic), ..Wire::default() };
        self.state.agent = Some(LiveAgent {
            process: Process { keeper: new_keeper_id(), command, cwd, env: self.hold(env), offset: 0 },
            outbox: Outbox::default(),
            setup: agent.setup(settings),
            bounds,
            settings: Settings { system: None, ..settings.clone() },
            on_ask: order.on_ask,
            session,
            stderr_mark: 0,
            largest_write: 0,
            asks: vec![],
            grants: vec![],
            writes: vec![],
            referrals: vec![],
            terminals: vec![],
            terminals_made: 0,
        });
        frames.into_iter().for_each(|frame| self.send(frame));
        Ok(())
    }
}
