//! Times verdicts among many rules: `cargo run --release -p segue-policy --example verdicts [RULES]`.
#![allow(clippy::print_stdout)]

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use segue_model::{Action, Ask, Effect, Rule, Source, StatedRule};
use segue_policy::{Below, GUARDED, Ground, Policy, Reach, World};

const REPEATS: u32 = 2000;

/// A disk that answers at once, so that the figure is the policy's own.
struct NoLinks;

impl World for NoLinks {
    fn resolve(&self, cwd: &Path, path: &Path) -> Option<PathBuf> {
        Some(cwd.join(path))
    }

    fn exists(&self, _: &Path) -> Option<bool> {
        Some(true)
    }

    fn list(&self, _: &Path) -> Option<Vec<String>> {
        Some(vec![])
    }

    fn below(&self, _: &Path, _: Reach) -> Below {
        Below { paths: vec![], is_whole: true }
    }
}

/// Two fifths are about commands, half of those about `git`, and two fifths about paths.
fn rule(number: usize) -> StatedRule {
    let mut rule = Rule { effect: [Effect::Allow, Effect::Ask, Effect::Deny][number % 3], ..Rule::default() };
    match number % 10 {
        0 | 1 => rule.command.push(format!("tool{number} run")),
        2 | 3 => rule.command.push(format!("git alias{number}")),
        4..=6 => rule.path.push(format!("packages/p{number}/**")),
        7 => rule.path.push(format!("*.ending{number}")),
        8 => rule.host.push(format!("*.host{number}.example")),
        _ => rule.tool.push(format!("server{number}/*")),
    }
    rule.action.extend((!rule.path.is_empty()).then_some([Action::Read, Action::Write]).into_iter().flatten());
    StatedRule { rule, source: Source::Thread }
}

fn main() {
    let count = std::env::args().nth(1).and_then(|count| count.parse().ok()).unwrap_or(1000);
    let root = PathBuf::from("/home/me/project");
    let ground = Ground { cwd: root.clone(), roots: vec![root], guarded: GUARDED.into(), ..Ground::default() };
    let policy = Policy::new(ground, (0..count).map(rule).collect(), &NoLinks);
    let of = |action, title: &str| Ask { action, title: title.into(), ..Ask::default() };
    let run = |line: &str| Ask { command: Some(line.into()), ..of(Action::Run, line) };
    for ask in [
        run("git status --short"),
        run("cargo test -p app 2>&1 | tail -20"),
        run("grep -n TODO src/main.rs src/lib.rs"),
        Ask { paths: vec!["src/main.rs".into()], ..of(Action::Write, "a write") },
        Ask { urls: vec!["https://docs.example.com/a".into()], ..of(Action::Fetch, "a fetch") },
        Ask { tool: Some("issues/list".into()), ..of(Action::Tool, "an MCP tool") },
    ] {
        let began = Instant::now();
        (0..REPEATS).for_each(|_| drop(black_box(policy.judge(black_box(&ask), &NoLinks))));
        println!("{:6.1} µs  {}", (began.elapsed() / REPEATS).as_secs_f64() * 1e6, ask.title);
    }
}
