//! Commits and snapshots on their way to another machine, as git bundles.

use std::io::{Result, Write};
use std::path::Path;

use super::{Snapshots, TreeId, at};
use crate::Toolchain;
use crate::git::Git;
use crate::worktrees::text;

/// This many of the latest commits are all among the milestones, and older ones ever more sparsely.
const DENSE: usize = 64;

/// An id that came from elsewhere, and so might be an option or a revision.
fn checked(id: &str) -> Result<String> {
    id.parse::<TreeId>().map(|id| id.0)
}

/// Makes a repository whose ids are as long as `sample`.
pub fn init(dir: &Path, toolchain: &Toolchain, sample: &str) -> Result<()> {
    std::fs::create_dir_all(dir.join(".git")).map_err(at("make", dir))?;
    let format = format!("--object-format={}", if sample.len() == 64 { "sha256" } else { "sha1" });
    let git = Git::open(dir, toolchain)?.with("GIT_DIR", dir.join(".git"));
    git.run(&["init", "--quiet", "--shared=umask", &format], b"").map(drop)
}

impl Snapshots {
    /// The commit that is checked out, if there is one yet.
    pub fn head_commit(&self) -> Option<String> {
        self.git.line(&["rev-parse", "--verify", "HEAD^{commit}"], b"").ok()
    }

    pub fn branch(&self) -> Option<String> {
        self.git.line(&["symbolic-ref", "--short", "HEAD"], b"").ok()
    }

    /// Enough commits, the latest first, for another clone to tell how much of the history it has.
    pub fn milestones(&self) -> Result<Vec<String>> {
        let Some(head) = self.head_commit() else { return Ok(vec![]) };
        let all = self.git.line(&["rev-list", "--first-parent", &head], b"")?;
        let last = all.lines().count() - 1;
        let is_milestone = |age: usize| age == last || age.is_multiple_of((age / DENSE + 1).next_power_of_two());
        Ok(all.lines().enumerate().filter(|(age, _)| is_milestone(*age)).map(|(_, id)| id.to_owned()).collect())
    }

    /// Those of the objects that this repository has.
    pub fn having(&self, ids: &[String]) -> Result<Vec<String>> {
        let asked = ids.iter().map(|id| Ok(checked(id)? + "\n")).collect::<Result<String>>()?;
        let found = self.git.line(&["cat-file", "--batch-check=%(objectname)"], asked.as_bytes())?;
        Ok(found.lines().filter(|line| !line.contains(' ')).map(Into::into).collect())
    }

    /// The commits at which a shallow history ends.
    pub fn shallow(&self) -> Result<Vec<String>> {
        let listed = std::fs::read_to_string(self.git.locate(&["--git-path", "shallow"])?).unwrap_or_default();
        Ok(listed.lines().map(Into::into).collect())
    }

    /// One tree that holds all of these.
    pub fn nest(&self, trees: &[String]) -> Result<TreeId> {
        let listing: String = trees.iter().map(|tree| format!("040000 tree {tree}\t{tree}\n")).collect();
        self.git.line(&["mktree"], listing.as_bytes())?.parse()
    }

    /// Writes a bundle of a commit, less all that the `known` ones hold.
    pub fn bundle(&self, commit: &str, known: &[String], file: &Path) -> Result<()> {
        let name = format!("refs/segue/parcels/{:016x}", fastrand::u64(..));
        let left_out = known.iter().map(|id| Ok(format!("^{}\n", checked(id)?))).collect::<Result<String>>()?;
        self.git.run(&["update-ref", &name, &checked(commit)?], b"")?;
        let made = self.git.run(&["bundle", "create", "--quiet", text(file)?, &name, "--stdin"], left_out.as_bytes());
        made.and(self.git.run(&["update-ref", "-d", &name], b"")).map(drop)
    }

    /// Takes in a bundle's objects, and makes no ref. The history may end at the `shallow` commits.
    pub fn unbundle(&self, file: &Path, shallow: &[String]) -> Result<()> {
        let had = if shallow.is_empty() { vec![] } else { self.having(shallow)? };
        self.git.run(&["bundle", "unbundle", text(file)?], b"")?;
        for end in shallow.iter().filter(|end| !had.contains(end)) {
            // One whose parents are here after all is no end.
            if self.git.run(&["rev-list", "--max-count=2", end], b"").is_err()
                && self.having(std::slice::from_ref(end))?.len() == 1
            {
                let list = self.git.locate(&["--git-path", "shallow"])?;
                let file = std::fs::File::options().create(true).append(true).open(&list);
                file.and_then(|mut file| writeln!(file, "{end}")).map_err(at("write", &list))?;
            }
        }
        Ok(())
    }

    /// A commit's tree. It fails unless all of its files are here.
    pub fn tree_in(&self, commit: &str) -> Result<TreeId> {
        let tree = self.git.line(&["rev-parse", "--verify", &format!("{}^{{tree}}", checked(commit)?)], b"")?;
        self.git.run(&["rev-list", "--objects", "--quiet", &tree], b"")?;
        tree.parse()
    }

    /// The latest commit that this one shares with what is checked out.
    pub fn common_ancestor(&self, commit: &str) -> Option<String> {
        self.git.line(&["merge-base", "HEAD", &checked(commit).ok()?], b"").ok()
    }

    /// Makes the worktree be at `head`, with the files of `tree` and no others, ignored ones included.
    pub fn start_over(&self, head: Option<&str>, tree: &TreeId) -> Result<()> {
        if let Some(head) = head.map(checked).transpose()? {
            self.git.run(&["update-ref", "--no-deref", "HEAD", &head], b"")?;
            self.git.run(&["read-tree", "--reset", "--no-sparse-checkout", &head], b"")?;
        }
        self.git.run(&["clean", "-ffdxq"], b"")?;
        self.mirror(tree).map(drop)
    }

    /// Puts a detached worktree on a new branch. It fails if there is one of that name.
    pub fn begin_branch(&self, name: &str) -> Result<()> {
        let full = format!("refs/heads/{name}");
        self.git.run(&["update-ref", &full, "HEAD", ""], b"")?;
        self.git.run(&["symbolic-ref", "HEAD", &full], b"").map(drop)
    }

    /// The files, or whole directories, that git ignores.
    pub fn ignored(&self) -> Result<Vec<String>> {
        let listed =
            self.git.run(&["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"], b"")?;
        Ok(crate::git::fields(&listed).map(|path| String::from_utf8_lossy(path).into_owned()).collect())
    }

    /// What is in the worktree, is not ignored, and that a snapshot does not hold.
    pub fn unheld(&self, tree: &TreeId) -> Result<Vec<String>> {
        let nested = self.nested_work(std::time::UNIX_EPOCH)?;
        Ok(self.oversized(&tree.0)?.into_iter().chain(nested.iter().map(|path| path.display().to_string())).collect())
    }

    /// The files of which a snapshot has only a mark.
    pub fn oversized(&self, tree: &str) -> Result<Vec<String>> {
        let listed = self.git.run(&["ls-tree", "-r", "-z", tree], b"")?;
        let marks =
            crate::git::fields(&listed).filter(|entry| entry.starts_with(super::Mode::Oversized.octal().as_bytes()));
        Ok(marks.filter_map(|entry| Some(String::from_utf8_lossy(entry).split_once('\t')?.1.to_owned())).collect())
    }
}
