//! An agent's options in one form, whether it states them as config options, as `modes` or as `models`.

use segue_acp::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const MODE: &str = "mode";
pub const MODEL: &str = "model";
const MAX_CHOICES: usize = 2000;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Options(pub Vec<Setting>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Setting {
    pub id: String,
    pub category: String,
    /// Null when it is not known.
    pub current: Value,
    pub choices: Vec<Choice>,
    pub boolean: bool,
    pub method: Method,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct Choice {
    pub value: String,
    pub name: String,
}

impl From<(String, String)> for Choice {
    fn from((value, name): (String, String)) -> Self {
        Self { value, name }
    }
}

impl From<Choice> for (String, String) {
    fn from(choice: Choice) -> Self {
        (choice.value, choice.name)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    #[default]
    ConfigOption,
    SetMode,
    SetModel,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn choices<'a>(list: impl Iterator<Item = &'a Value>, key: &str) -> Vec<Choice> {
    let choice = |item: &Value| {
        let value = item[key].as_str()?;
        Some(Choice { value: value.into(), name: item["name"].as_str().unwrap_or(value).into() })
    };
    list.filter_map(choice).take(MAX_CHOICES).collect()
}

impl Setting {
    fn of(option: &Value) -> Option<Self> {
        let id = option["id"].as_str().or(option["configId"].as_str())?;
        let ungrouped = items(&option["options"]).flat_map(|entry| items(&entry["options"]).chain([entry]));
        Some(Self {
            id: id.into(),
            category: option["category"].as_str().unwrap_or(id).into(),
            current: option["currentValue"].clone(),
            choices: choices(ungrouped, "value"),
            boolean: option["type"] == "boolean",
            method: Method::ConfigOption,
        })
    }

    /// One that is set by a method of its own.
    pub fn special(category: &str, method: Method) -> Self {
        Self { id: category.into(), category: category.into(), method, ..Self::default() }
    }

    /// The method and parameters that change it.
    pub fn request(&self, version: Version, session: &str, value: &Value) -> (&'static str, Value) {
        match self.method {
            Method::SetMode if version == Version::V1 => {
                ("session/set_mode", json!({"sessionId": session, "modeId": value}))
            }
            Method::SetModel if version == Version::V1 => {
                ("session/set_model", json!({"sessionId": session, "modelId": value}))
            }
            _ => version.set_option(session, &self.id, value),
        }
    }
}

impl Options {
    /// From the reply that opened a session.
    pub fn of(opened: &Value) -> Self {
        let mut options = Self(items(&opened["configOptions"]).filter_map(Setting::of).collect());
        if let modes @ Value::Object(_) = &opened["modes"] {
            let (current, choices) = (modes["currentModeId"].clone(), choices(items(&modes["availableModes"]), "id"));
            options.0.retain(|setting| setting.category != MODE);
            options.0.push(Setting { current, choices, ..Setting::special(MODE, Method::SetMode) });
        }
        if let (models @ Value::Object(_), None) = (&opened["models"], options.of_category(MODEL)) {
            let (current, choices) =
                (models["currentModelId"].clone(), choices(items(&models["availableModels"]), "modelId"));
            options.0.push(Setting { current, choices, ..Setting::special(MODEL, Method::SetModel) });
        }
        options
    }

    /// The same options, with no belief about their values.
    pub fn unsure(mut self) -> Self {
        self.0.iter_mut().for_each(|setting| setting.current = Value::Null);
        self
    }

    /// Takes over those of `newer`, and keeps the rest.
    pub fn overlay(&mut self, newer: Self) {
        let is_kind = |setting: &Setting| [MODE, MODEL].contains(&setting.category.as_str());
        for setting in newer.0 {
            self.0.retain(|old| {
                old.id != setting.id
                    && !(is_kind(old) && old.category == setting.category && old.method != setting.method)
            });
            self.0.push(setting);
        }
    }

    /// Takes in a list of config options. The way to set each stays as it was found to work.
    pub fn update(&mut self, list: &Value) {
        for new in items(list).filter_map(Setting::of) {
            match self
                .0
                .iter_mut()
                .find(|old| old.id == new.id || (old.method != Method::ConfigOption && old.category == new.category))
            {
                Some(old) if old.method != Method::ConfigOption => old.current = new.current,
                Some(old) => *old = new,
                None => self.0.push(new),
            }
        }
    }

    /// Several options may share a category, as a provider does with the model. The one of that name is the one meant.
    pub fn of_category(&self, category: &str) -> Option<&Setting> {
        self.0.iter().filter(|setting| setting.category == category).min_by_key(|setting| setting.id != category)
    }

    /// By id, or else by category.
    pub fn named(&self, name: &str) -> Option<&Setting> {
        self.0
            .iter()
            .find(|setting| setting.id.eq_ignore_ascii_case(name))
            .or_else(|| self.of_category(&name.to_lowercase()))
    }

    pub fn put(&mut self, setting: Setting) {
        match self.0.iter_mut().find(|old| old.id == setting.id) {
            Some(old) => *old = setting,
            None => self.0.push(setting),
        }
    }

    pub fn note_mode(&mut self, mode: Value) {
        let known = self.of_category(MODE).cloned();
        self.put(Setting { current: mode, ..known.unwrap_or_else(|| Setting::special(MODE, Method::SetMode)) });
    }
}
