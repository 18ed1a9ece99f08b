//! Telling the user that an ask is waiting, in their own environment. Its text never passes through a shell.

use std::process::Stdio;
use std::time::Duration;

use segue_config::Notify;
use segue_model::{Ask, Environment, Settings, head};

use crate::machine::SUBJECT_BYTES;

const PATIENCE: Duration = Duration::from_secs(600);

pub fn announce(ask: &Ask, thread: &str, settings: &Settings, notify: Option<Notify>, env: &Environment) {
    let (title, subject) =
        (format!("{} is waiting", settings.agent), head(ask.subject(), SUBJECT_BYTES).replace('\0', ""));
    let words = match notify.unwrap_or(Notify::Desktop(true)) {
        Notify::Desktop(false) => return,
        Notify::Desktop(true) => desktop_command(&title, &subject),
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
