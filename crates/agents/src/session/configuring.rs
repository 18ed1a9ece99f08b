//! Before each prompt: the model and options that the user chose, and the mode that makes `--allow` hold.

use segue_acp::{RpcError, Version, code};
use segue_model::{Actor, Allow, Choices, Error, Event, Result, Topic};
use serde_json::Value;

use super::{Attempt, Out, Phase, Session, Signal, Wanted};
use crate::models::{Tiering, pick};
use crate::options::{MODE, MODEL, Method, Setting};

/// A value that an option should have.
struct Goal {
    setting: Setting,
    value: Value,
    /// Without it the turn must not run.
    required: bool,
}

enum Obstacle {
    Refused(Error),
    Restart { model_by_flag: bool },
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl Session {
    /// Works towards taking a prompt, and tells whether it can now.
    pub fn prepare(&mut self, wanted: Wanted, out: &mut Out) -> Result<bool, Signal> {
        self.allow = wanted.allow;
        self.meta.clone_from(wanted.meta);
        if !matches!(self.phase, Phase::Initializing { .. }) {
            self.rules().check_level(&self.agent, wanted.allow, self.confined).map_err(Signal::fatal)?;
            let risky = self.risky_meta().map(|key| format!("`{key}` in --meta may be what"));
            self.check_looseness(risky.is_some(), &risky.unwrap_or_default()).map_err(Signal::fatal)?;
            if self.loosened && wanted.allow < Allow::All {
                return Err(Signal::Restart(Attempt::default()));
            }
        }
        if !matches!(self.phase, Phase::Ready) {
            return Ok(false);
        }
        match self.next_goal(wanted.choices) {
            Ok(Some(goal)) => self.set(goal, out),
            Ok(None) => {
                self.changed.clear();
                self.confirm(wanted.choices, out);
                return Ok(true);
            }
            Err(Obstacle::Restart { model_by_flag }) => {
                return Err(Signal::Restart(Attempt { model_by_flag, ..Attempt::default() }));
            }
            Err(Obstacle::Refused(error)) => return Err(self.refuse(error)),
        }
        Ok(false)
    }

    /// Ends the turn, and leaves the process for a better choice.
    fn refuse(&mut self, error: Error) -> Signal {
        self.changed.clear();
        Signal::Ended { ending: Box::new(error.into()), usable: true }
    }

    /// A key of the user's `_meta` under which this agent takes its settings.
    pub(super) fn risky_meta(&self) -> Option<&String> {
        self.meta.keys().find(|key| self.rules().session_meta.as_ref().is_some_and(|own| own.get(key).is_some()))
    }

    pub fn current_model(&self) -> Option<String> {
        self.flagged_model.clone().or_else(|| self.options.of_category(MODEL)?.current.as_str().map(str::to_owned))
    }

    fn confirm(&mut self, choices: &Choices, out: &mut Out) {
        self.model = choices.model.as_ref().and_then(|_| self.current_model());
        if *choices != Choices::default() {
            out.drafts.push(
                Actor::Segue,
                Event::Configured { agent: self.agent.clone(), choices: choices.clone(), model: self.model.clone() },
            );
        }
    }

    /// Tells the user if the agent has left the model that they chose.
    pub(super) fn watch_model(&mut self, out: &mut Out) {
        let (true, Some(now)) = (matches!(self.phase, Phase::Prompted(_)), self.current_model()) else { return };
        if let Some(chosen) = self.model.take_if(|chosen| *chosen != now) {
            out.drafts
                .note(Topic::Fallback, format!("{} changed its model from {chosen} to {now} by itself.", self.agent));
            self.model = Some(now);
        }
    }

    fn set(&mut self, Goal { setting, value, required }: Goal, out: &mut Out) {
        let (method, params) = setting.request(self.version, self.id.as_deref().unwrap_or_default(), &value);
        self.call(method, params, out);
        self.changed.push(setting.id.clone());
        self.phase = Phase::Setting { setting: setting.into(), value, required };
    }

    /// The first thing that is not yet as it should be. The model comes first, since it decides which options there are.
    fn next_goal(&self, choices: &Choices) -> Result<Option<Goal>, Obstacle> {
        let chosen_mode =
            choices.options.iter().find(|(name, _)| self.is_mode(name)).map(|(_, mode)| mode).or(choices.mode.as_ref());
        let options = choices
            .options
            .iter()
            .filter(|(name, _)| !self.is_mode(name))
            .map(|(name, value)| self.option_goal(name, value).map(Some));
        let asking = self
            .rules()
            .options
            .iter()
            .filter(|(name, _)| !choices.options.keys().any(|chosen| chosen.eq_ignore_ascii_case(name)));
        let asking = asking.map(|(name, value)| {
            Ok(self.options.named(name).map(|setting| Goal {
                setting: setting.clone(),
                value: value.clone(),
                required: self.allow < Allow::All,
            }))
        });
        let model = self.model_goal(choices.model.as_deref())?;
        for goal in [Ok(model)]
            .into_iter()
            .chain(options)
            .chain(asking)
            .chain(std::iter::once_with(|| self.mode_goal(chosen_mode)))
        {
            let Some(goal) = goal?.filter(|goal| goal.setting.current != goal.value) else { continue };
            // Setting one option may reset another once. One that will not stay is refused.
            match self.changed.iter().filter(|id| **id == goal.setting.id).count() {
                0 | 1 => return Ok(Some(goal)),
                _ if goal.required => {
                    return Err(self
                        .unset(&goal.setting, &goal.value, &format!("it stays at {}", goal.setting.current))
                        .into());
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn is_mode(&self, name: &str) -> bool {
        self.options.named(name).map_or(name == MODE, |setting| setting.category == MODE)
    }

    fn model_goal(&self, wanted: Option<&str>) -> Result<Option<Goal>, Obstacle> {
        let tiering = Tiering { agent: &self.agent, preset: self.rules(), configured: &self.tiers };
        if let Some(flagged) = &self.flagged_model {
            let same = wanted.map(|wanted| tiering.blind(wanted)).transpose()?.as_ref() == Some(flagged);
            return if same { Ok(None) } else { Err(Obstacle::Restart { model_by_flag: wanted.is_some() }) };
        }
        let Some(wanted) = wanted else { return Ok(None) };
        match self.options.of_category(MODEL).filter(|model| !model.choices.is_empty()) {
            Some(model) => {
                let value = tiering.resolve(wanted, &model.choices)?.value.as_str().into();
                Ok(Some(Goal { setting: model.clone(), value, required: true }))
            }
            None if self.takes_model_flag => Err(Obstacle::Restart { model_by_flag: true }),
            None => Err(Error::usage(format!("{} cannot switch its model", self.agent))
                .hint("Leave out -m, and choose one in the agent's own settings.")
                .into()),
        }
    }

    fn option_goal(&self, name: &str, text: &str) -> Result<Goal> {
        let Some(setting) = self.options.named(name) else {
            let ids: Vec<_> = self.options.0.iter().map(|setting| setting.id.as_str()).collect();
            return Err(Error::usage(format!("{} has no option `{name}`", self.agent))
                .hint(format!("It has: {}", ids.join(", "))));
        };
        let what = format!("the option {} of {} has no value", setting.id, self.agent);
        let value: Value = match text.to_lowercase().as_str() {
            "true" | "on" | "yes" if setting.boolean => true.into(),
            "false" | "off" | "no" if setting.boolean => false.into(),
            _ if setting.boolean => return Err(Error::usage(format!("{what} `{text}`")).hint("It is on or off.")),
            _ => pick(text, &setting.choices, &what)?.value.as_str().into(),
        };
        let asking = self.rules().options.get(&setting.id);
        let loosens = asking
            .map_or(setting.category == "permissions" || Self::sounds_loose(&setting.id), |asking| *asking != value);
        self.check_looseness(loosens && value != false && value != "off", &format!("{}={text}", setting.id))?;
        Ok(Goal { setting: setting.clone(), value, required: true })
    }

    fn mode_goal(&self, chosen: Option<&String>) -> Result<Option<Goal>> {
        let (rules, offered) = (&self.rules().modes, self.options.of_category(MODE));
        let setting = offered.cloned().unwrap_or_else(|| Setting::special(MODE, Method::SetMode));
        let goal = |mode: &str, required| Some(Goal { setting: setting.clone(), value: mode.into(), required });
        if let Some(chosen) = chosen {
            let mode = &pick(chosen, &setting.choices, &format!("{} has no mode", self.agent))?.value;
            self.check_looseness(
                !rules.holds(mode, self.allow, self.confined).unwrap_or(!Self::sounds_loose(mode)),
                &format!("the mode {mode}"),
            )?;
            return Ok(goal(mode, true));
        }
        // A reopened session may not list its modes, and still be in one that does not ask.
        let (listed, wanted) = (!setting.choices.is_empty(), rules.for_level(self.allow, self.confined));
        match wanted.iter().find(|mode| !listed || setting.choices.iter().any(|choice| choice.value == **mode)) {
            Some(mode) => Ok(goal(mode, listed && self.allow < Allow::All)),
            None if self.allow == Allow::All => Ok(None),
            // Of an unknown agent there are only the names to go by.
            None if wanted.is_empty() => {
                let loose = setting.current.as_str().is_some_and(Self::sounds_loose);
                let asking = setting.choices.iter().filter(|choice| loose && !Self::sounds_loose(&choice.value));
                Ok(asking
                    .min_by_key(|choice| choice.value.ends_with("plan"))
                    .and_then(|choice| goal(&choice.value, true)))
            }
            None => Err(self.cannot_hold("it offers no mode in which it is known to ask")),
        }
    }

    /// For a mode or an option of which the preset says nothing.
    fn sounds_loose(name: &str) -> bool {
        ["yolo", "bypass", "auto", "accept", "full", "dontask", "allow", "danger", "unattended", "approv", "permission"]
            .iter()
            .any(|word| name.to_lowercase().replace(['-', '_'], "").contains(word))
    }

    fn check_looseness(&self, loosens: bool, what: &str) -> Result<()> {
        if loosens && self.allow < Allow::All {
            let message = format!("{what} stops {} from asking, so --allow {} could not hold", self.agent, self.allow);
            return Err(Error::usage(message).hint("Pass --allow all with it, or choose another."));
        }
        Ok(())
    }

    fn cannot_hold(&self, why: &str) -> Error {
        Error::internal(format!("--allow {} cannot hold on {}: {why}", self.allow, self.agent))
            .hint("Update the agent, or pass --allow all.")
    }

    fn unset(&self, setting: &Setting, value: &Value, why: &str) -> Error {
        let words = format!("its {} could not be set to {value}: {why}", setting.id);
        match setting.category.as_str() {
            MODE if self.allow < Allow::All => self.cannot_hold(&words),
            _ => Error::usage(format!("{} did not run, since {words}", self.agent)),
        }
    }

    pub(super) fn was_set(
        &mut self,
        mut setting: Setting,
        value: Value,
        required: bool,
        result: Result<Value, RpcError>,
        out: &mut Out,
    ) -> Option<Signal> {
        let is_model = setting.category == MODEL;
        let older_method = [(MODEL, Method::SetModel), (MODE, Method::SetMode)]
            .into_iter()
            .find(|(category, _)| *category == setting.category);
        match (result, older_method) {
            (Ok(reply), _) => {
                self.options.put(Setting { current: value, ..setting });
                self.options.update(&reply["configOptions"]);
            }
            // Some agents list an option that only the older method sets.
            (Err(error), Some((_, method)))
                if error.code == code::METHOD_NOT_FOUND && setting.method != method && self.version == Version::V1 =>
            {
                setting.method = method;
                self.changed.pop();
                self.set(Goal { setting, value, required }, out);
            }
            (Err(error), _) if is_model && error.code == code::METHOD_NOT_FOUND && self.takes_model_flag => {
                return Some(Signal::Restart(Attempt { model_by_flag: true, ..self.attempt.clone() }));
            }
            (Err(error), _) if required => {
                return Some(self.refuse(self.unset(&setting, &value, &crate::mask(&error.message, out.env))));
            }
            (Err(_), _) => {
                if self.allow < Allow::All {
                    out.drafts.note(
                        Topic::Other,
                        format!("{} has no modes, so --allow holds only as far as it asks.", self.agent),
                    );
                }
                self.options.put(Setting { current: value, ..setting });
            }
        }
        None
    }
}
