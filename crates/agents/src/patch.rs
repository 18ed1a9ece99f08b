//! A change to a file as a unified diff, which is how ACP v2 and the log hold it.

use std::fmt::Write;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag};

const CONTEXT: usize = 3;

/// Past this the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(50);

/// `old` is `None` for a new file.
pub fn unified_diff(path: &str, old: Option<&str>, new: &str) -> String {
    let name = path.replace(['\n', '\r'], " ");
    let mut patch = format!("diff --git {name} {name}\n--- {}\n+++ {name}\n", old.map_or("/dev/null", |_| &name));
    let (old, new) = (lines(old.unwrap_or_default()), lines(new));
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(Instant::now() + PATIENCE));
    for hunk in similar::group_diff_ops(steps, CONTEXT) {
        let (Some(first), Some(last)) = (hunk.first(), hunk.last()) else { continue };
        let span = |start: usize, end: usize| format!("{},{}", start + usize::from(end > start), end - start);
        let before = span(first.old_range().start, last.old_range().end);
        let _ = writeln!(patch, "@@ -{before} +{} @@", span(first.new_range().start, last.new_range().end));
        for (tag, old_range, new_range) in hunk.iter().map(similar::DiffOp::as_tag_tuple) {
            append(&mut patch, if tag == DiffTag::Equal { ' ' } else { '-' }, &old[old_range]);
            if tag != DiffTag::Equal {
                append(&mut patch, '+', &new[new_range]);
            }
        }
    }
    patch
}

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

fn append(patch: &mut String, sign: char, lines: &[&str]) {
    for line in lines {
        patch.push(sign);
        patch.push_str(line);
        if !line.ends_with('\n') {
            patch.push_str("\n\\ No newline at end of file\n");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn diffs_have_gits_form() {
        let changed = unified_diff("/a", Some("1\n2\n3\n4\n5\n6\n"), "1\n2\n3\n4\n5\nsix");
        assert_eq!(
            changed,
            "diff --git /a /a\n--- /a\n+++ /a\n@@ -3,4 +3,4 @@\n 3\n 4\n 5\n-6\n+six\n\\ No newline at end of file\n"
        );
        assert_eq!(unified_diff("/a", None, "x\n"), "diff --git /a /a\n--- /dev/null\n+++ /a\n@@ -0,0 +1,1 @@\n+x\n");
    }
}
