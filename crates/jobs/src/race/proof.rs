//! What an attempt changed, and whether that could have bent the check.

use std::io;
use std::path::Path;

use segue_model::{Error, Prompt, Proof};
use segue_repo::{Kind, Snapshots, Source, TreeId};

/// The usual tests, and the files that tell their runners what to do.
const USUAL: &[&str] = &[
    "{test,tests,spec,specs,__tests__,__snapshots__,testdata,e2e}",
    "{test_*,*_test.*,*_tests.*,*.test.*,*.spec.*,*_spec.*,test.*,tests.*,check.sh,*.snap,*.bats}",
    "*{Test,Tests,Spec}.{java,kt,scala,cs,swift,php}",
    "{conftest.py,pytest.ini,tox.ini,noxfile.py,setup.cfg,pyproject.toml,sitecustomize.py}",
    "{package.json,.npmrc,.mocharc*,karma.conf.*,{jest,vitest,playwright,cypress}.{config,setup}.*}",
    "{.cargo,nextest.toml,.rspec,phpunit.xml*,Makefile,makefile,GNUmakefile,Justfile,justfile,Rakefile,.segue}",
];

/// How lines begin that make a test, and that switch one off.
const TESTS: &[&str] = &[
    "#[test",
    "#[tokio::test",
    "#[rstest",
    "#[cfg(test)]",
    "def test",
    "async def test",
    ">>> ",
    "@Test",
    "it(",
    "test(",
    "test \"",
    "unittest {",
];
const SKIPS: &[&str] = &[
    "#[ignore",
    "#[should_panic",
    "@unittest.skip",
    "@pytest.mark.skip",
    "@pytest.mark.xfail",
    "@Disabled",
    "@Ignore",
    "it.skip(",
    "test.skip(",
    "xit(",
];

const MAX_PATCH_BYTES: u64 = 256 << 20;
/// What a binary file counts for.
const BINARY_LINES: u64 = 1000;
const NAMED_PATHS: usize = 200;

/// A glob with no `/` matches a name at any depth, and a directory covers all that is in it.
fn is_protected(path: &Path, globs: &[String]) -> bool {
    let matches = |glob: &str| {
        let glob = glob.trim().trim_start_matches("./").trim_end_matches('/');
        path.ancestors().any(|part| {
            let subject = if glob.contains('/') { part.as_os_str() } else { part.file_name().unwrap_or_default() };
            !subject.is_empty() && fast_glob::glob_match(glob.trim_start_matches('/'), subject.as_encoded_bytes())
        })
    };
    if globs.is_empty() {
        return USUAL.iter().any(|glob| matches(glob));
    }
    let given = |glob: &String| match glob.to_lowercase().as_str() {
        "none" => false,
        "default" => is_protected(path, &[]),
        _ => matches(glob),
    };
    globs.iter().any(given)
}

/// Lets a glob count from the user's directory as well as from the top, and refuses a list that protects nothing.
pub fn settle_globs(globs: &mut Vec<String>, flags: &Prompt) -> segue_model::Result<()> {
    let root = segue_repo::locate(&flags.cwd).root;
    let below = flags.cwd.strip_prefix(&root).ok().filter(|below| !below.as_os_str().is_empty());
    let local = globs.iter().filter(|glob| glob.trim_end_matches('/').contains('/') && !glob.starts_with('/'));
    let local: Vec<_> =
        local.filter_map(|glob| Some(format!("{}/{}", below?.display(), glob.trim_start_matches("./")))).collect();
    let written = globs.join("`, `");
    globs.extend(local);
    if globs.is_empty() || globs.iter().any(|glob| ["none", "default"].contains(&&*glob.to_lowercase())) {
        return Ok(());
    }
    let files = Source::open(&root, &segue_hub::toolchain(&flags.env)?, "").and_then(|source| source.files());
    match files.map_err(Error::internal)?.iter().any(|path| is_protected(path, globs)) {
        true => Ok(()),
        false => Err(Error::usage(format!("no file matches `{written}`, so nothing would be protected"))
            .hint("To mean that, use --protect none.")),
    }
}

/// Whether files that are not protected hold fewer tests or assertions than they did. The patch has whole files.
fn loses_inline_tests(patch: &str) -> bool {
    let (mut tests, mut assertions) = (0, 0);
    for file in patch.split("\ndiff --git ") {
        let lines = file.lines().skip_while(|line| !line.starts_with("@@")).filter_map(|line| {
            let (sign, text) = line.split_at_checked(1)?;
            Some((i64::from(sign == "+") - i64::from(sign == "-"), text.trim_start()))
        });
        let begins = |text: &str, starts: &[&str]| i64::from(starts.iter().any(|start| text.starts_with(start)));
        let has_tests = lines.clone().any(|(_, text)| begins(text, TESTS) > 0);
        for (sign, text) in lines {
            tests += sign * (begins(text, TESTS) - begins(text, SKIPS));
            assertions += sign * i64::from(has_tests) * begins(text, &["assert", "self.assert", "expect("]);
        }
    }
    tests < 0 || assertions < 0
}

/// Looks at the changes between `from` and `to`. If any is to a protected path, it also gives `base` with the others.
pub fn examine(
    snapshots: &Snapshots,
    base: &TreeId,
    from: &TreeId,
    to: &TreeId,
    globs: &[String],
) -> io::Result<(Proof, Option<String>)> {
    let changes = snapshots.changes(from, to)?;
    let lines = changes.iter().filter_map(|change| change.lines);
    let (added, removed) = lines.fold((0, 0), |(added, removed), lines| (added + lines.added, removed + lines.removed));
    let protected: Vec<_> = snapshots.paths(from, to)?.into_iter().filter(|path| is_protected(path, globs)).collect();
    let rest = snapshots.revert(from, to, |path| is_protected(path, globs))?;
    let lost = changes.iter().find_map(|change| {
        let gone = match &change.kind {
            Kind::Deleted => Some(&change.path),
            Kind::Renamed { from } => Some(from).filter(|_| !is_protected(&change.path, globs)),
            _ => None,
        };
        gone.filter(|path| is_protected(path, globs))
    });
    let (tests, others): (Vec<_>, Vec<_>) = changes.iter().partition(|change| is_protected(&change.path, globs));
    let size = others.iter().map(|change| change.lines.map_or(BINARY_LINES, |lines| lines.added + lines.removed)).sum();
    let edits_tests = tests.iter().any(|change| change.kind != Kind::Added);
    let barred = match lost {
        _ if changes.is_empty() => Some("it changed nothing".into()),
        Some(path) => Some(format!("it deleted {}", path.display())),
        None => loses_inline_tests(&snapshots.readable_patch(from, &rest, 1_000_000, MAX_PATCH_BYTES)?)
            .then(|| "it removed inline tests".into()),
    };
    let restored = (!protected.is_empty()).then(|| snapshots.merge(from, base, &rest)).transpose()?;
    let protected = protected.iter().take(NAMED_PATHS).map(|path| path.to_string_lossy().into_owned()).collect();
    let proof =
        Proof { protected, files: changes.len() as u64, added, removed, size, edits_tests, barred, ..Proof::default() };
    Ok((proof, restored.map(|merged| merged.tree.to_string())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_tests_are_protected_and_globs_take_their_place() {
        let protects = |globs: &[&str], path: &str| {
            is_protected(path.as_ref(), &globs.iter().map(|glob| glob.to_string()).collect::<Vec<_>>())
        };
        for path in [
            "test.sh",
            "a/tests/b/c.rs",
            "pkg/x_test.go",
            "src/a.spec.ts",
            "FooTest.java",
            "vitest.config.mts",
            ".cargo/config.toml",
        ] {
            assert!(protects(&[], path) && !protects(&["NONE"], path) && protects(&["default", "x"], path), "{path}");
        }
        assert!(["src/lib.rs", "contest.py", "latest/a.c", "Cargo.toml"].iter().all(|path| !protects(&[], path)));
        assert!(
            protects(&["./golden/"], "golden/a")
                && protects(&["a/*.txt"], "a/b.txt")
                && !protects(&["a/*.txt"], "c/a/b.txt")
        );
    }

    #[test]
    fn a_test_that_is_removed_emptied_or_switched_off_is_noticed() {
        let loses =
            |body: &str| loses_inline_tests(&format!("diff --git a/x b/x\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n{body}"));
        assert!(
            loses("-#[test]\n-fn a() {}\n")
                && loses(" #[test]\n+#[ignore]\n")
                && loses(" #[test]\n-    assert!(a());\n")
        );
        assert!(!loses("-#[test]\n+    #[test]\n") && !loses("-assert!(a());\n") && !loses("+#[test]\n"));
    }
}
