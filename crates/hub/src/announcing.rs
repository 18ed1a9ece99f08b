//! Telling the user that an ask is waiting, in their own environment. Its text never passes through a shell.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use segue_config::Notify;
use segue_model::{Ask, ContentKind, Delivery, Environment, Settings, head};

use crate::machine::SUBJECT_BYTES;
use crate::{Hub, lock};

const PATIENCE: Duration = Duration::from_secs(600);

/// The means to tell of each open ask. One with none yet was routed here before its thread had brought them.
#[derive(Default)]
pub struct Desktop(BTreeMap<String, Option<Notice>>);

pub struct Notice {
    pub ask: Ask,
    pub thread: String,
    pub settings: Settings,
    pub notify: Option<Notify>,
    pub env: Environment,
}

impl Desktop {
    pub fn has_any(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn asks(&self) -> Vec<String> {
        self.0.keys().cloned().collect()
    }

    pub fn forget(&mut self, answered: &[String]) {
        answered.iter().for_each(|id| drop(self.0.remove(id)));
    }

    pub fn tell(&mut self, Delivery { id, kind, card, .. }: &Delivery) {
        if *kind == ContentKind::Digest {
            return self
                .0
                .values()
                .flatten()
                .take(1)
                .for_each(|notice| run(notice, &card.title, &format!("{}. {}", card.title, card.body)));
        }
        self.0.entry(id.clone()).or_default().iter().for_each(Notice::send);
    }
}

impl Notice {
    fn send(&self) {
        run(self, &format!("{} is waiting", self.settings.agent), self.ask.subject());
    }
}

impl Hub {
    pub(crate) fn announce(self: &Arc<Self>, notice: Notice) {
        let mut house = lock(&self.audience.house);
        if let Some(None) = house.desktop.0.get(&notice.ask.id) {
            notice.send();
        }
        house.desktop.0.insert(notice.ask.id.clone(), Some(notice));
        drop(house);
        self.stir();
    }
}

fn run(Notice { ask, thread, settings, notify, env }: &Notice, title: &str, subject: &str) {
    let subject = head(subject, SUBJECT_BYTES).replace('\0', "");
    let words = match notify.clone().unwrap_or(Notify::Desktop(true)) {
        Notify::Desktop(false) => return,
        Notify::Desktop(true) => desktop_command(title, &subject),
        Notify::Line(line) => vec!["/bin/sh".into(), "-c".into(), line],
        Notify::Command(words) => words,
    };
    // An agent's directory may be on its PATH, and a sandbox must not get to choose what runs outside it.
    let is_beyond_reach = |program: &std::path::PathBuf| {
        segue_policy::within(&crate::policies::roots(settings), program).is_none() || words[0].contains('/')
    };
    let found = words
        .first()
        .and_then(|program| which::which_in_all(program, env.get("PATH"), &settings.root).ok()?.find(is_beyond_reach));
    let Some(program) = found else { return };
    let mut command = tokio::process::Command::new(program);
    command.args(&words[1..]).current_dir(&settings.root).env_clear().envs(&env.0).kill_on_drop(true);
    command.env_remove(Environment::SOCKET).env_remove(Environment::MCP_SERVERS);
    command
        .env("SEGUE_ASK", &ask.id)
        .env("SEGUE_THREAD", thread)
        .env("SEGUE_AGENT", &settings.agent)
        .env("SEGUE_SUBJECT", subject);
    if let Ok(mut child) = command.stdin(Stdio::null()).stdout(Stdio::null()).spawn() {
        tokio::spawn(async move { tokio::time::timeout(PATIENCE, child.wait()).await });
    }
}

fn desktop_command(title: &str, text: &str) -> Vec<String> {
    let markup_free = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\\', "\\\\");
    let script = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run";
    let words: &[&str] = match cfg!(target_os = "macos") {
        true => &["osascript", "-e", script, title, text],
        false => &["notify-send", "--app-name=Segue", "--", title, &markup_free],
    };
    words.iter().map(|word| word.to_string()).collect()
}
