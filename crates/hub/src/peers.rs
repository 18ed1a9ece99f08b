//! Who is calling, and what an agent may not do through the API.
//!
//! An agent that is not in a sandbox could get around this, as it could edit the configuration. It keeps a model that
//! is looking for a way forward from approving itself.

use segue_model::{
    Access, Allow, Command, Device, Effect, Error, ErrorKind, PolicyQuestion, Result, Settings, StatedRule, ThreadInfo,
};

use crate::Hub;
use crate::policies::roots;
use crate::state::State;

#[derive(Debug, Clone)]
pub enum Peer {
    User {
        uid: u32,
        /// The one that the request came from, through a listener of the user's.
        device: Option<Box<Device>>,
    },
    /// A process of this thread's agent.
    Agent(String),
    /// One in a sandbox, or that cannot be told from one. It may read its own thread and use Segue's tools, and no more.
    Confined(Option<String>),
}

pub fn refused(what: &str) -> Error {
    Error::usage(format!("an agent cannot {what}"))
        .hint("This command came from an agent's own processes. Ask the user to run it.")
}

impl Peer {
    pub fn thread(&self) -> Option<&str> {
        match self {
            Self::Agent(thread) | Self::Confined(Some(thread)) => Some(thread),
            _ => None,
        }
    }

    pub fn device(&self) -> Option<&Device> {
        if let Self::User { device, .. } = self { device.as_deref() } else { None }
    }

    /// Who the log says has answered.
    pub(crate) fn name(&self) -> String {
        match self {
            Self::User { device: Some(device), .. } => format!("the device {}", device.name),
            Self::User { uid, .. } => format!("the user with id {uid}"),
            _ => String::new(),
        }
    }

    /// Refuses a device that may only view.
    pub fn may_control(&self) -> Result<()> {
        match self.device() {
            Some(device) if device.access != Access::Control => {
                Err(Error::new(ErrorKind::Forbidden, "this device may only view"))
            }
            _ => Ok(()),
        }
    }

    /// Refuses all but the user, and a device that is in control.
    pub fn may_act_for_user(&self) -> Result<()> {
        if matches!(self, Self::User { .. }) { self.may_control() } else { Err(refused("act for the user")) }
    }

    /// Refuses a query about anything but `thread`, or about no thread, from a sandbox.
    pub fn may_read(&self, thread: Option<&str>) -> Result<()> {
        match self {
            Self::Confined(own) if own.is_none() || own.as_deref() != thread => {
                Err(refused("look beyond its own thread from a sandbox"))
            }
            _ => Ok(()),
        }
    }

    pub fn may_send(&self, command: &Command) -> Result<()> {
        let what = match (self, command) {
            (Self::User { device: Some(_), .. }, Command::Servers { .. }) => {
                return Err(Error::new(ErrorKind::Forbidden, "no device is given the environment"));
            }
            (Self::User { .. }, Command::Subscribe { .. } | Command::Report(_)) => return Ok(()),
            (Self::User { .. }, command) => return if command.only_looks() { Ok(()) } else { self.may_control() },
            (
                _,
                Command::AddDevice { .. }
                | Command::RemoveDevice { .. }
                | Command::OfferPairing { .. }
                | Command::Pair(_),
            ) => "manage devices",
            (_, Command::Answer { .. }) => "answer an ask",
            (_, Command::Say(_) | Command::Listen { .. } | Command::Report(_) | Command::Focus(_)) => {
                "speak for the user"
            }
            (_, Command::Trust { .. }) => "grant trust",
            (_, Command::Prompt(prompt) | Command::Warm(prompt) | Command::Open(prompt)) if prompt.trust => {
                "grant trust"
            }
            (_, Command::Depart { .. } | Command::Arrive { .. }) => "move a thread",
            (_, Command::FileServed { .. }) => "stand in for an editor",
            (_, Command::StartJob(_) | Command::ResumeJob { .. } | Command::PruneJob { .. }) => "run a job",
            (_, Command::Prune(_)) => "prune threads",
            (_, Command::Release { .. }) => "end other processes",
            (
                _,
                Command::SetConfig { .. } | Command::AddAgent(_) | Command::RemoveAgent { .. } | Command::Login { .. },
            ) => "change the configuration",
            (_, Command::Policy { question: PolicyQuestion::Remove { .. } | PolicyQuestion::Add { .. }, .. }) => {
                "change the policy"
            }
            (_, Command::CatchUp { .. }) => "look at every project",
            // These keep to its own project by themselves.
            (
                _,
                Command::Memory { .. }
                | Command::Delegate { .. }
                | Command::Consult { .. }
                | Command::Servers { .. }
                | Command::Read { .. },
            ) => {
                return Ok(());
            }
            (Self::Agent(_), _) | (_, Command::Seen { .. }) => return Ok(()),
            (Self::Confined(_), _) => "give commands from a sandbox",
        };
        Err(refused(what))
    }
}

impl Hub {
    /// `pid` is absent for a process that this system cannot see, which no keeper here has started.
    pub fn peer(&self, uid: u32, pid: Option<u32>, by_session_socket: bool) -> Peer {
        let Ok(keepers) = pid.map_or(Ok(vec![]), |pid| segue_keeper::keepers_above(pid, &self.home.run_dir())) else {
            return Peer::Confined(None);
        };
        let Some(keeper) = keepers.last() else {
            return if by_session_socket { Peer::Confined(None) } else { Peer::User { uid, device: None } };
        };
        let owner = self.store.checkpointed().unwrap_or_default().into_iter().find_map(|thread| {
            let state: State = serde_json::from_str(&self.store.checkpoint(&thread).ok()??).ok()?;
            let is_live = state.keepers().any(|own| own == keeper)
                && state.leaving.iter().all(|leaving| leaving.keeper != *keeper);
            Some((thread, state.agent.filter(|_| is_live)?.bounds.is_some()))
        });
        match owner {
            Some((thread, false)) if !by_session_socket => Peer::Agent(thread),
            owner => Peer::Confined(owner.map(|(thread, _)| thread)),
        }
    }

    /// The project that a caller means. An agent's is that of its thread, wherever it claims to be.
    pub(crate) fn reach(&self, peer: &Peer, cwd: &std::path::Path) -> Result<(std::path::PathBuf, Option<ThreadInfo>)> {
        let Some(thread) = peer.thread().map(|thread| self.existing(thread)).transpose()? else {
            peer.may_read(None)?;
            return Ok((segue_repo::locate(&crate::settings::directory(cwd)?).project, None));
        };
        Ok((segue_repo::locate(&thread.settings.root).project, Some(thread)))
    }

    /// An agent may set others to work, with no more than it has itself.
    pub(crate) fn check_delegation(&self, peer: &Peer, target: Option<&ThreadInfo>, settings: &Settings) -> Result<()> {
        let Peer::Agent(own) = peer else { return Ok(()) };
        let ThreadInfo { settings: mine, rules, .. } = self.existing(own)?;
        let among = |part: &[String], all: &[String]| part.iter().all(|item| all.contains(item));
        let no_more = settings.allow <= mine.allow
            && settings.turn_rules.iter().all(|rule| mine.turn_rules.contains(rule))
            && among(&settings.allow_commands, &mine.allow_commands)
            && roots(settings).iter().all(|dir| segue_policy::within(&roots(&mine), dir).is_some())
            && settings.mcp_configs.iter().all(|file| mine.mcp_configs.contains(file))
            && target.is_none_or(|target| target.rules.iter().all(|rule| rules.contains(rule)));
        let (config, _) = self.config_for(&mine)?;
        let tells_apart = |stated: &StatedRule| {
            let names = |agent: &str| stated.rule.agent.iter().any(|named| named.eq_ignore_ascii_case(agent));
            let (mine, theirs) = (names(&mine.agent), names(&settings.agent));
            if stated.rule.effect == Effect::Allow { theirs && !mine } else { mine && !theirs }
        };
        if (no_more || mine.allow == Allow::All)
            && (settings.enforcement.is_confined() || !mine.enforcement.is_confined())
            && settings.budget.is_within(mine.budget)
            && mine.turn_rules.iter().all(|rule| rule.effect == Effect::Allow || settings.turn_rules.contains(rule))
            && (settings.check.is_none() || settings.check == mine.check)
            && !config.rules.iter().any(tells_apart)
        {
            Ok(())
        } else {
            Err(refused("give a thread more permissions or budget than its own"))
        }
    }
}
