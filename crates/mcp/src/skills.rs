//! Instructions with which an agent looks after Segue itself.

use segue_model::{Error, Result};

#[derive(Clone, Copy)]
pub struct Skill {
    pub name: &'static str,
    /// The whole `SKILL.md`.
    pub file: &'static str,
}

pub const SKILLS: [Skill; 2] = [
    Skill { name: "segue-add-agent", file: include_str!("../skills/segue-add-agent/SKILL.md") },
    Skill { name: "segue-diagnose-agent", file: include_str!("../skills/segue-diagnose-agent/SKILL.md") },
];

impl Skill {
    pub fn named(name: &str) -> Result<Self> {
        let found =
            SKILLS.into_iter().find(|skill| skill.name == name || skill.name.strip_prefix("segue-") == Some(name));
        found.ok_or_else(|| Error::not_found(format!("there is no skill `{name}`")).hint("`segue skills` lists them."))
    }

    pub fn description(self) -> &'static str {
        self.file.lines().find_map(|line| line.strip_prefix("description: ")).unwrap_or_default()
    }

    pub fn body(self) -> &'static str {
        self.file.split_once("\n---\n").unwrap_or_default().1.trim_start()
    }
}
