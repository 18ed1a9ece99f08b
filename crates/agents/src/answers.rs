//! What agents have said of themselves, and the capability matrix that follows from it.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use segue_acp::Version;
use segue_model::{Answers, Capabilities, Millis, rfc3339};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::options::{MODE, MODEL, Method, Options};
use crate::preset::Preset;

/// Answers are dated anew, and count as old, after this long.
pub const SHELF_LIFE: Millis = 24 * 3600 * 1000;

/// Something that a running agent has told.
#[derive(Debug)]
pub enum Lesson {
    Initialized {
        result: Value,
        offered: Version,
        like: Option<String>,
    },
    Opened(Value),
    /// It failed on being offered version 2.
    ChokesOnV2,
}

/// The answers that came with Segue. `lab/probe.py` writes the file.
pub fn shipped(preset: &str) -> Option<Answers> {
    static ALL: LazyLock<BTreeMap<&str, &RawValue>> =
        LazyLock::new(|| serde_json::from_str(include_str!("../probed.json")).unwrap_or_default());
    serde_json::from_str(ALL.get(preset)?.get()).ok()
}

/// The latest answer to `initialize`, in version 1 if there is one, since that tells more.
fn initialized(answers: &Answers) -> Option<(Version, &Value)> {
    answers.v1.as_ref().map(|result| (Version::V1, result)).or(answers.v2.as_ref().map(|result| (Version::V2, result)))
}

pub fn agent_version(answers: &Answers) -> Option<&str> {
    initialized(answers).and_then(|(version, result)| version.info(result)["version"].as_str())
}

impl Lesson {
    pub fn apply(self, answers: &mut Answers, now: Millis) {
        let before = answers.clone();
        match self {
            Self::Initialized { result, offered, like } => {
                let version = Version::of(&result);
                // Another version of the agent may speak other versions of the protocol.
                if initialized(answers).is_some() && agent_version(answers) != version.info(&result)["version"].as_str()
                {
                    (answers.v1, answers.v2, answers.declines_v2) = (None, None, false);
                }
                answers.like = like;
                match (version, offered) {
                    (Version::V2, _) => (answers.v2, answers.declines_v2) = (Some(result), false),
                    (Version::V1, Version::V2) => {
                        (answers.v2, answers.declines_v2) = (None, true);
                        answers.v1.get_or_insert(result);
                    }
                    (Version::V1, Version::V1) => answers.v1 = Some(result),
                }
            }
            Self::Opened(mut result) => {
                let kept = ["configOptions", "models", "modes"].map(|key| (key, result.get_mut(key).map(Value::take)));
                answers.session = Some(kept.into_iter().filter_map(|(key, value)| Some((key, value?))).collect());
            }
            Self::ChokesOnV2 => (answers.v2, answers.declines_v2) = (None, true),
        }
        if *answers != before || now.saturating_sub(answers.date) > SHELF_LIFE {
            answers.date = now;
        }
    }
}

/// One row of the matrix. The preset adds only what no answer can tell.
pub fn matrix(answers: &Answers, live: bool, preset: &Preset) -> Capabilities {
    let told = initialized(answers);
    let can = told.map(|(version, result)| preset.corrected(version.capabilities(result)));
    let has = |test: fn(&segue_acp::Capabilities) -> bool| can.as_ref().map(test);
    let transports = |can: segue_acp::Capabilities| [("stdio", can.stdio), ("http", can.http), ("sse", can.sse)];
    let model =
        answers.session.as_ref().map(|session| Options::of(session).of_category(MODEL).map(|model| model.method));
    Capabilities {
        version: agent_version(answers).map(str::to_owned),
        probed: told.map(|_| rfc3339::format(answers.date).to_string()[.."2027-01-02".len()].to_owned()),
        live,
        load: has(|can| can.load),
        resume: has(|can| can.resume),
        list: has(|can| can.list),
        fork: has(|can| can.fork),
        close: has(|can| can.close),
        image: has(|can| can.image),
        audio: has(|can| can.audio),
        embedded_context: has(|can| can.embedded),
        steering: has(|can| can.steering),
        mcp: can
            .map(|can| transports(can).into_iter().filter(|(_, works)| *works).map(|(name, _)| name.into()).collect()),
        protocols: told.map(|_| {
            [(1, &answers.v1), (2, &answers.v2)]
                .iter()
                .filter(|(_, result)| result.is_some())
                .map(|(number, _)| *number)
                .collect()
        }),
        sign_in_methods: told
            .map(|(_, result)| Version::auth_methods(result).into_iter().map(|method| method.name).collect()),
        sign_in: preset.sign_in.clone(),
        model_choice: match (model, preset.model_flag.first()) {
            (Some(Some(Method::SetModel)), _) => Some("session/set_model".into()),
            (Some(Some(_)), _) => Some("config option".into()),
            (_, Some(flag)) => Some(flag.clone()),
            (Some(None), None) => Some("none".into()),
            (None, None) => None,
        },
        model_vendors: preset.vendors.clone(),
        modes: (answers.session.iter())
            .filter_map(|session| Some(Options::of(session).of_category(MODE)?.choices.clone()))
            .flat_map(|choices| choices.into_iter().map(|choice| choice.value))
            .collect(),
        instructions: can.map(|can| preset.instructing(&can).name().into()),
        instruction_file: preset.instruction_file.clone(),
    }
}
