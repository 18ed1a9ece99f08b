use super::*;
use crate::Checkout;

#[test]
fn the_patch_carries_staged_unstaged_and_new_files_but_none_that_are_left_out() {
    for history in ["commit", "git add -A"] {
        let repo = Repo::new(&format!(
            r"seq 9 | tee edited gone moved; echo '*.log' > .gitignore; {history}; git clone -q . ../other
            echo more >> edited; rm gone; git mv moved there; printf '\0\1' > new; touch a.log; git init -q nested
            echo hush | tee secret staged.secret; git add staged.secret"
        ));
        let (root, index) = (&repo.snapshots.root, || repo.sh("git ls-files --stage"));
        let (at_first, checkout) = (index(), Checkout::open(root, &toolchain(root), "").unwrap());
        let found = checkout.uncommitted(|path| path.to_str().unwrap().ends_with("secret"), 1 << 20).unwrap();
        assert_eq!((found.left_out, found.base.is_some()), (paths("secret staged.secret"), history == "commit"));
        assert_eq!(index(), at_first);
        fs::write(repo.temp.path().join("patch"), found.patch).unwrap();
        let listed = repo.sh("cd ../other; git apply ../patch; cmp new ../work/new; cmp edited ../work/edited; ls");
        assert_eq!(listed, "edited\nnew\nthere\n");
    }
}
