use super::*;

fn from_npm(packages: &str, command: &str) -> Result<Plan, String> {
    let words = |text: &str| text.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    Plan::from_npm("agent", "Agent", &words(packages), &words(command))
}

fn package(way: &str, spec: &str) -> Result<Plan, String> {
    listed("2.0.0", json!({way: {"package": spec, "args": null}}))
}

#[test]
fn npm_installs_every_package_and_runs_the_named_bin() {
    let room = Room::new();
    let plan = from_npm("@scope/adapter@1.2.3 cli@4.0.0-rc.1", "cli --acp").unwrap();
    assert_eq!((&*plan.version, &*plan.source()), ("1.2.3", "@scope/adapter@1.2.3 and cli@4.0.0-rc.1 from npm"));
    let installed = room.install(&plan).unwrap();
    assert_eq!((&*program(&installed), &installed.command[1..]), ("cli@4.0.0-rc.1", &["--acp".to_owned()][..]));
    let prefix = installed.command[0].strip_suffix("/node_modules/.bin/cli").unwrap();
    let arguments = std::fs::read_to_string(Path::new(prefix).join("arguments")).unwrap();
    assert!(arguments.starts_with(&format!("install --prefix {prefix} ")), "{arguments}");
    assert!(arguments.ends_with(" -- @scope/adapter@1.2.3 cli@4.0.0-rc.1\n"), "{arguments}");
}

#[test]
fn a_listed_package_is_pinned_and_its_bin_is_found() {
    let room = Room::new();
    let cases = [
        ("npx", "plain", "plain@2.0.0"),
        ("npx", "@scope/plain@latest", "@scope/plain@2.0.0"),
        ("npx", "plain@^1", "plain@2.0.0"),
        ("npx", "@scope/several@1.0.0", "@scope/several@1.0.0"),
        ("npx", "renamed", "renamed@2.0.0"),
        ("npx", "shadowed", "other"),
        ("uvx", "snake", "tool install -- snake==2.0.0"),
        ("uvx", "snake@latest", "tool install -- snake==2.0.0"),
        ("uvx", "snake>=1", "tool install -- snake==2.0.0"),
        ("uvx", "snake@1.0", "tool install -- snake==1.0"),
        ("uvx", "renamed[acp,web]==1.0rc1", "tool install -- renamed[acp,web]==1.0rc1"),
    ];
    for (way, spec, expected) in cases {
        assert_eq!(program(&room.install(&package(way, spec).unwrap()).unwrap()), expected);
    }
}

#[test]
fn only_a_plain_name_and_version_reach_a_package_manager() {
    let specs = ["--global", "-g@1.0.0", "../x@1.0.0", "user/repo@1.0.0", "@a/../x@1.0.0", "@a@1.0.0", "é@1.0.0", ""];
    for spec in specs.into_iter().chain(["x@file:..", "x@npm:y@1.0.0", "x@git+https://a.invalid/x", "x[../y]"]) {
        assert!(
            from_npm(spec, "x").is_err() && package("npx", spec).is_err() && package("uvx", spec).is_err(),
            "{spec}"
        );
    }
    for spec in ["x", "x@latest", "x@^1.0.0", "x@1", "x@1.0.0 y"] {
        assert_fails(from_npm(spec, "x"), "needs an exact version");
    }
    assert_fails(from_npm("x@1.0.0", "../x"), "is not the name of a bin");
    assert_fails(from_npm("x@1.0.0", ""), "the command is empty");
}

#[test]
fn a_package_that_gives_no_program_installs_nothing() {
    let room = Room::new();
    let cases = [
        (package("npx", "broken"), "npm failed (exit status: 7)"),
        (package("npx", "library"), "there is no bin `library` in library@2.0.0; the bins are []"),
        (package("npx", "unclear"), r#"the bins are ["one", "two"]"#),
        (package("npx", "escaping"), "holds no program"),
        (from_npm("plain@1.0.0", "other"), "there is no bin `other`"),
    ];
    for (plan, expected) in cases {
        assert_fails(room.install(&plan.unwrap()), expected);
        assert_eq!((room.releases(), crate::all_installed(&room.dir())), (vec![], vec![]));
    }
}

#[test]
fn a_missing_package_manager_is_named() {
    let mut room = Room::new();
    room.host.path = room.root.path().into();
    assert_fails(
        room.install(&package("npx", "plain").unwrap()),
        "with npm, which is not on the PATH; install Node.js",
    );
    assert_fails(room.install(&package("uvx", "snake").unwrap()), "with uv, which is not on the PATH");
}
