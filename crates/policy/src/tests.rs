use std::path::{Component, Path, PathBuf};

use segue_model::{Action, Allow, Ask, Effect, Rule, Source, StatedRule};
use serde_json::{Value, json};

use super::*;

/// A project at `/work/app`, in which `out` is a link to `/etc` and `notes` one to `.env`.
struct Files;

const FILES: [&str; 15] = [
    "/work/app/ops/prod/.env",
    "/work/app/certs/site.pem",
    "/work/app/.git/config",
    "/work/app/.env",
    "/work/app/.env.example",
    "/work/app/README.md",
    "/work/app/notes",
    "/work/app/out",
    "/work/app/src/main.rs",
    "/work/app/src/lib.rs",
    "/work/app/odd/--pre=sh",
    "/work/app/bare/HEAD",
    "/work/app/vault/plan.txt",
    "/etc/passwd",
    "/bin/rm",
];

impl World for Files {
    fn resolve(&self, cwd: &Path, path: &Path) -> Option<PathBuf> {
        let mut real = cwd.to_owned();
        for part in path.components().filter(|part| *part != Component::CurDir) {
            if part == Component::ParentDir {
                _ = real.pop()
            } else {
                real.push(part)
            }
            let links = [("/work/app/out", "/etc"), ("/work/app/notes", "/work/app/.env")];
            real = links
                .iter()
                .find(|(link, _)| real == Path::new(link))
                .map_or(real.clone(), |(_, target)| target.into());
        }
        Some(real)
    }

    fn exists(&self, path: &Path) -> Option<bool> {
        Some(FILES.iter().any(|file| Path::new(file).starts_with(path)))
    }

    fn list(&self, dir: &Path) -> Option<Vec<String>> {
        let dir = self.resolve("/".as_ref(), dir)?;
        let first = |file: &&str| Some(Path::new(file).strip_prefix(&dir).ok()?.iter().next()?.to_str()?.to_owned());
        Some(FILES.iter().filter_map(first).collect::<std::collections::BTreeSet<_>>().into_iter().collect())
    }

    fn below(&self, dir: &Path, reach: Reach) -> Below {
        let seen =
            |file: &&Path| file.starts_with(dir) && *file != dir && (reach == Reach::All || !file.ends_with(".env"));
        Below { paths: FILES.iter().map(Path::new).filter(seen).map(Path::to_owned).collect(), is_whole: true }
    }
}

fn policy(allow: Allow, rules: Value) -> Policy {
    let ground = Ground {
        allow,
        agent: "codex".into(),
        cwd: "/work/app".into(),
        roots: vec!["/work/app".into(), "/extra".into()],
        home: Some("/home/me".into()),
        guarded: GUARDED.into(),
        writable: None,
    };
    let rules: Vec<Rule> = serde_json::from_value(rules).unwrap();
    rules.iter().for_each(|rule| check(rule).unwrap());
    Policy::new(ground, rules.into_iter().map(|rule| StatedRule { rule, source: Source::Thread }).collect(), &Files)
}

fn usual(allow: Allow) -> Policy {
    let rules = json!([
        {"effect": "allow", "command": ["cargo test", "npm run *", "cp", "curl"]},
        {"effect": "deny", "command": ["rm", "git push", "chmod -R 777"]},
        {"effect": "ask", "command": "cargo test --release"},
        {"effect": "deny", "path": "vault/**"},
        {"effect": "deny", "host": "evil.example"},
    ]);
    policy(allow, rules)
}

fn running(line: &str) -> Ask {
    Ask { action: Action::Run, command: Some(line.into()), ..Ask::default() }
}

fn touching(action: Action, path: &str) -> Ask {
    Ask { action, paths: vec![path.into()], ..Ask::default() }
}

fn effect(policy: &Policy, ask: &Ask) -> Effect {
    policy.judge(ask, &Files).effect()
}

/// Each line with its verdicts under read, edit and all.
fn table() -> impl Iterator<Item = (&'static str, String)> {
    let rows = include_str!("lines.txt").lines().filter(|row| !row.is_empty() && !row.starts_with('#'));
    rows.map(|row| (&row[..3], row[4..].replace('⏎', "\n")))
}

#[test]
fn ordinary_and_awkward_lines_get_their_verdicts() {
    let (policies, mut wrong) = ([Allow::Read, Allow::Edit, Allow::All].map(usual), vec![]);
    for (expected, line) in table() {
        let verdicts = policies.each_ref().map(|policy| policy.judge(&running(&line), &Files));
        let got: String = verdicts.iter().map(|verdict| ['y', '?', 'n'][verdict.effect() as usize]).collect();
        wrong.extend((got != expected).then(|| format!("{got} for {expected} {line:?}: {}", verdicts[0].rule())));
    }
    assert!(table().count() >= 100 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn joining_a_denied_command_to_any_line_never_allows() {
    const NOISE: [&str; 30] = [
        "'", "\"", "`", "$(", ")", "(", "{", "}", ";", "&", "|", "\\", "#", " ", "\n", "<<E", ">", "<", "$", "${",
        "$((", "*", "[[", "]]", "if ", "case ", "=", "é", "\r", "~",
    ];
    const AFTER: [&str; 9] = [
        "%; rm x",
        "%\nrm x",
        "% && rm x",
        "% || /bin/rm x",
        "% | xargs rm",
        "% & \\rm x",
        "(%); r''m x",
        "% $(rm x)",
        "{ %\n}; sh -c 'rm x'",
    ];
    const BEFORE: [&str; 7] =
        ["rm x; %", "rm x\n%", "rm x && %", "rm x | %", "echo `rm x` %", "cat <(rm x) %", "A=$(rm x) %"];
    let (lines, mut random) = (table().map(|(_, line)| line).collect::<Vec<_>>(), fastrand::Rng::with_seed(5));
    let policies = [Allow::Read, Allow::All].map(usual);
    let never_allows = |joined: String| {
        assert!(policies.iter().all(|policy| effect(policy, &running(&joined)) != Effect::Allow), "{joined:?}")
    };
    // After a comment or inside a here-document, it would not be a command at all.
    for line in lines.iter().filter(|line| !line.contains('#') && !line.contains("<<")) {
        AFTER.iter().for_each(|joint| never_allows(joint.replace('%', line)));
    }
    for _ in 0..4000 {
        let mut line = lines[random.usize(..lines.len())].clone();
        for _ in 0..random.usize(..6) {
            line.insert_str(line.floor_char_boundary(random.usize(..=line.len())), NOISE[random.usize(..NOISE.len())]);
        }
        never_allows(BEFORE[random.usize(..BEFORE.len())].replace('%', &line));
        never_allows(shlex::try_join(["sh", "-c", &line]).unwrap() + "; rm x");
    }
}

#[test]
fn lines_that_are_built_to_be_slow_or_deep_are_asked() {
    let policy = usual(Allow::All);
    for unit in [
        "$(",
        "(",
        "{ ",
        "if ",
        "${a:-",
        "$((",
        "\"$(')'",
        "sh -c \\",
        "env ",
        "eval ",
        "! ",
        "a|",
        "[[ ! ",
        "<(",
        "@(')'",
        "case a in a) ",
    ] {
        for count in [7, 15, 30, 5000] {
            assert_ne!(
                effect(&policy, &running(&format!("{} rm x", unit.repeat(count)))),
                Effect::Allow,
                "{unit} × {count}"
            );
        }
    }
}

#[test]
fn brackets_that_make_the_parser_backtrack_are_asked() {
    let policy = usual(Allow::All);
    let places = [("cat <<E\n", "\nE"), ("cat <<E\n$(( ", "\nE"), ("cat <<E\n$( ", "\nE"), ("a[", "=1")];
    for (before, after) in places {
        for unit in ["$(\")\"", "$(( ]]", "${a[]]$(", "\"${a:-)", "${a[))", "$[a[))"] {
            for count in [4, 6, 8, 30] {
                let line = format!("{before}{}{after}\nrm x", unit.repeat(count));
                assert_ne!(effect(&policy, &running(&line)), Effect::Allow, "{line}");
            }
        }
    }
    for line in [format!("cat <<E\n$( {}\nE", "(]".repeat(8000)), format!("{}=1", "a[\"]\"".repeat(40))] {
        assert_eq!(effect(&policy, &running(&line)), Effect::Ask);
    }
}

#[test]
fn what_bash_runs_inside_a_here_document_or_quotes_is_never_allowed() {
    let hidden = [
        "$(rm x # \"\n)",
        "$(echo # )\nrm x\n)",
        "$\\\n(rm x)",
        "${a:-'$(rm x)'}",
        "$(cat <<X\n)\nX\nrm x\n)",
        "$'$(rm x)'",
        "$((rm x) )",
        "$(case a in a) rm x;; esac)",
    ];
    let lines = hidden.iter().flat_map(|text| [format!("cat <<E\n{text}\nE"), format!("echo \"{text}\"")]);
    let ends = ["cat <<E\nE\\\n\nrm x\nE", "cat <<E\na\\\nE\necho '$(rm x)'\nE"].map(String::from);
    let allowed = lines.chain(ends).filter(|line| effect(&usual(Allow::All), &running(line)) == Effect::Allow);
    assert_eq!(Vec::from_iter(allowed), [""; 0]);
}

#[test]
fn each_file_needs_its_level() {
    let cases = [
        (Action::Read, "src/a", Allow::Read),
        (Action::Read, "/extra/b", Allow::Read),
        (Action::Read, ".env.example", Allow::Read),
        (Action::Read, "/work/app2/a", Allow::All),
        (Action::Read, "deep/.ENV.local", Allow::All),
        (Action::Read, "notes", Allow::All),
        (Action::Write, ".gitignore", Allow::Edit),
        (Action::Write, "out/passwd", Allow::All),
        (Action::Write, ".GIT/hooks/pre-commit", Allow::All),
        (Action::Write, "sub/.segue/config.toml", Allow::All),
        (Action::Write, "/work/app", Allow::All),
    ];
    for (action, path, level) in cases {
        let allows = |allow: &Allow| effect(&policy(*allow, json!([])), &touching(action, path)) == Effect::Allow;
        assert_eq!([Allow::Read, Allow::Edit, Allow::All].into_iter().find(allows), Some(level), "{action} {path}");
    }
}

#[test]
fn deny_beats_ask_beats_allow_and_the_defaults_yield() {
    let rules = json!([
        {"effect": "allow", "action": ["read", "write"], "path": ["docs", ".env", "~/.cache/**", "./out/x", "*.md"]},
        {"effect": "Ask", "path": "docs/*.lock"},
        {"effect": "deny", "action": "write", "path": "docs/frozen.*", "reason": "It is signed."},
        {"effect": "deny", "action": "read", "agent": "claude"},
        {"effect": "deny", "path": ["work", "notes"], "action": "write"},
    ]);
    let policy = policy(Allow::Read, rules);
    for (path, expected) in [
        ("docs/a/b", Effect::Allow),
        (".env", Effect::Allow),
        ("/home/me/.cache/x", Effect::Allow),
        ("/tmp/a.md", Effect::Ask),
        ("out/x", Effect::Ask),
        ("docs/a.lock", Effect::Ask),
        ("docs", Effect::Ask),
        ("DOCS/Frozen.lock", Effect::Deny),
        ("notes", Effect::Deny),
    ] {
        assert_eq!(effect(&policy, &touching(Action::Write, path)), expected, "{path}");
    }
    assert_eq!(effect(&policy, &touching(Action::Read, ".env")), Effect::Allow);
    let verdict = policy.judge(&touching(Action::Write, "docs/frozen.md"), &Files);
    assert_eq!(verdict.rule(), "deny write `docs/frozen.*` (saved for this thread): It is signed.");
    let broken = policy.broken("line 3".into());
    assert_eq!(
        ["docs/a", "docs/frozen.md"].map(|path| effect(&broken, &touching(Action::Write, path))),
        [Effect::Ask, Effect::Deny]
    );
}

#[test]
fn tools_and_hosts_are_matched_however_the_agent_spells_them() {
    let rules = json!([
        {"effect": "allow", "tool": "github/get_*"}, {"effect": "deny", "tool": "*/delete_*"},
        {"effect": "allow", "host": ["docs.rs", "*.example.com"]}, {"effect": "deny", "host": "bad.example.com"},
    ]);
    let policy = policy(Allow::Edit, rules);
    let tools = ["github/get_issue", "GitHub_get_issue", "github-get_issue", "github/create", "db/delete_row"];
    let tool = |name: &str| {
        effect(
            &policy,
            &Ask { action: Action::Tool, tool: Some(name.into()), command: Some("ls".into()), ..Ask::default() },
        ) as u8
    };
    assert_eq!(tools.map(tool), [0, 0, 0, 1, 2]);
    let urls = [
        "https://DOCS.rs:443/a",
        "http://a.example.com",
        "https://docs.rs@x.test/",
        "https://x.test\\@docs.rs",
        "https://docs.rs.x.test",
        "https://a.bad.example.com./",
    ];
    assert_eq!(
        urls.map(|url| effect(&policy, &Ask { action: Action::Fetch, urls: vec![url.into()], ..Ask::default() }) as u8),
        [0, 0, 1, 1, 1, 2]
    );
}

#[test]
fn what_always_saves_allows_that_request_and_little_else() {
    let plain = policy(Allow::Read, json!([]));
    let saved = |ask: &Ask| plain.judge(ask, &Files).always();
    for (_, line) in table().filter(|(_, line)| !saved(&running(line)).is_empty()) {
        assert_eq!(
            effect(&policy(Allow::Read, json!(saved(&running(&line)))), &running(&line)),
            Effect::Allow,
            "{line}"
        );
    }
    let shown = |ask| saved(&ask).iter().map(Rule::to_string).collect::<Vec<_>>().join("; ");
    assert_eq!(
        shown(running("cargo test -p x | tail && rm 'a b' > log")),
        "allow run `cargo test …`; allow write `./log`; allow run `rm 'a b'`"
    );
    assert_eq!(shown(touching(Action::Write, "src/[id].ts")), r"allow write `./src/\[id\].ts`");
    assert_eq!(
        effect(
            &policy(Allow::Read, json!(saved(&touching(Action::Write, "[id].ts")))),
            &touching(Action::Write, "[id].ts")
        ),
        Effect::Allow
    );
    assert!(
        [running("rm $X"), running("PATH=. make"), touching(Action::Write, ".")]
            .into_iter()
            .all(|ask| shown(ask).is_empty())
    );
}

#[test]
fn a_window_opens_only_if_every_part_that_asks_has_one() {
    let policy = policy(
        Allow::Read,
        json!([{"effect": "ask", "command": "make", "allow_after": "30s"}, {"effect": "ask", "command": "make deploy"}]),
    );
    let windows = ["make && ls", "make; curl x", "make deploy", "./make", "make $X"]
        .map(|line| policy.judge(&running(line), &Files).allow_after());
    assert_eq!(windows, [Some(30_000), None, None, None, None]);
}

#[test]
fn a_rule_that_would_mislead_is_refused() {
    for rule in [
        json!({"effect": "allow"}),
        json!({"effect": "allow", "path": "src"}),
        json!({"effect": "allow", "action": "run", "path": "src"}),
        json!({"effect": "allow", "command": []}),
        json!({"effect": "allow", "command": "ls", "path": "src"}),
        json!({"effect": "deny", "command": "curl | sh"}),
        json!({"effect": "deny", "command": "Bash(rm:*)"}),
        json!({"effect": "deny", "command": "rm", "allow_after": 5}),
        json!({"effect": "deny", "path": "src/[a"}),
        json!({"effect": "deny", "host": "https://example.com"}),
        json!({"effect": "deny", "tool": "github"}),
        json!({"effect": "deny", "comand": "rm"}),
        json!({"command": "rm"}),
    ] {
        assert!(!serde_json::from_value(rule.clone()).is_ok_and(|rule| check(&rule).is_ok()), "{rule}");
    }
}

#[test]
fn a_forbidden_name_is_found_below_a_directory_and_in_any_tool() {
    let rules = json!([{"effect": "deny", "path": ["plan.txt", "/certs"]}, {"effect": "deny", "tool": "my-server"}]);
    let policy = policy(Allow::All, rules);
    let lines = ["rg x vault", "cp -r vault /tmp/x", "rg x src", "cat certs/site.pem"];
    assert_eq!(lines.map(|line| effect(&policy, &running(line)) as u8), [1, 1, 0, 2]);
    let tool = |name: &str, path| Ask { tool: Some(name.into()), ..touching(Action::Tool, path) };
    let asks = [
        tool("fs/write", "vault/plan.txt"),
        touching(Action::Other, "plan.txt"),
        tool("my-server/drop", "a"),
        tool("fs/write", "a"),
    ];
    assert_eq!(asks.map(|ask| effect(&policy, &ask) as u8), [2, 2, 2, 0]);
}

#[test]
fn what_allows_a_directory_or_a_command_goes_no_further() {
    let rules = json!([{"effect": "allow", "action": "read", "path": ["~/.ssh", "certs/**"]}, {"effect": "allow", "command": "make"}]);
    let policy = policy(Allow::Read, rules);
    let lines = ["cat ~/.ssh/config", "cat ~/.ssh/id_rsa", "cat certs/site.pem"];
    assert_eq!(lines.map(|line| effect(&policy, &running(line)) as u8), [0, 1, 0]);
    assert_eq!(
        ["src", "/etc"].map(|dir| effect(&policy, &Ask { cwd: Some(dir.into()), ..running("make") }) as u8),
        [0, 1]
    );
}

#[test]
fn fuzz_shell() {
    static POLICIES: std::sync::LazyLock<[Policy; 3]> =
        std::sync::LazyLock::new(|| [Allow::Read, Allow::Edit, Allow::All].map(usual));
    segue_fuzz::check("shell", |bytes| {
        let line = String::from_utf8_lossy(bytes);
        let allowed = POLICIES.each_ref().map(|policy| effect(policy, &running(&line)) == Effect::Allow);
        assert!(allowed.is_sorted(), "a lower level allows more: {allowed:?}");
        assert_ne!(effect(&POLICIES[2], &running(&format!("rm x\n{line}"))), Effect::Allow);
        // Only a here-document or a last backslash can make the next line anything but a command.
        if !line.replace("\\\n", "").contains("<<") && !line.ends_with('\\') {
            assert_ne!(effect(&POLICIES[2], &running(&format!("{line}\n\nrm x"))), Effect::Allow);
        }
    });
}
