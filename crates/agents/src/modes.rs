//! Keeping an agent in the mode that makes `--allow` hold.

use segue_model::Allow;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::preset::Preset;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Modes {
    offered: Vec<String>,
    pub current: Option<String>,
    /// The config option that sets the mode, for an agent that has no `modes`.
    option: Option<String>,
}

pub enum Need<'a> {
    Nothing,
    Change(&'a str),
    /// None of the modes that would hold is on offer.
    Unmet,
}

impl Modes {
    /// From the reply that opened a session.
    pub fn of(opened: &Value) -> Self {
        let strings = |list: &Value, key| items(list).filter_map(|item| Some(item[key].as_str()?.to_owned())).collect();
        let text = |value: &Value| value.as_str().map(str::to_owned);
        match (&opened["modes"], mode_option(&opened["configOptions"])) {
            (Value::Null, Some(option)) => Self {
                offered: strings(&option["options"], "value"),
                current: text(&option["currentValue"]),
                option: text(&option["id"]),
            },
            (modes, _) => Self {
                offered: strings(&modes["availableModes"], "id"),
                current: text(&modes["currentModeId"]),
                option: None,
            },
        }
    }

    pub fn note_options(&mut self, options: &Value) {
        if let Some(current) = mode_option(options).and_then(|option| option["currentValue"].as_str()) {
            self.current = Some(current.to_owned());
        }
    }

    pub fn are_offered(&self) -> bool {
        !self.offered.is_empty()
    }

    pub fn need<'a>(&self, preset: &'a Preset, allow: Allow) -> Need<'a> {
        let wanted = preset.modes.for_level(allow);
        // A resumed session may not list its modes, and still be in one that does not ask.
        match wanted.iter().find(|mode| self.offered.contains(mode) || !self.are_offered()) {
            Some(mode) if self.current.as_ref() != Some(mode) => Need::Change(mode),
            None if !wanted.is_empty() && allow < Allow::All => Need::Unmet,
            _ => Need::Nothing,
        }
    }

    /// The method and parameters that change the mode.
    pub fn request(&self, session: &str, mode: &str) -> (&'static str, Value) {
        match &self.option {
            Some(option) => {
                ("session/set_config_option", json!({"sessionId": session, "configId": option, "value": mode}))
            }
            None => ("session/set_mode", json!({"sessionId": session, "modeId": mode})),
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn mode_option(options: &Value) -> Option<&Value> {
    items(options).find(|option| option["category"] == "mode")
}
