use segue_client::Client;
use segue_model::{Command, Error, Prune, Pruned, Result};

use crate::prompter::Prompter;
use crate::{args, context, stdio, view};

pub async fn prune(mut client: Client, args: args::Prune) -> Result<()> {
    let (within, env) = (args.here.then(context::cwd).transpose()?, context::environment());
    let prune = |dry_run| Command::Prune(Prune { older_than_ms: args.older_than, within, dry_run, env });
    if !args.yes && !args.dry_run {
        let Pruned { threads, .. } = client.command(prune.clone()(true)).await?;
        let (count, age) = (view::count(threads.len(), "thread"), view::rough_time(args.older_than));
        let what = format!("{count} unused for {age}, and any saved copy of a worktree that is as old");
        match Prompter::ask(&format!("Delete for good {what} (y or n)? ")).await.as_deref() {
            Some("y" | "yes") => {}
            Some(_) => return Err(Error::internal("nothing was deleted")),
            None => {
                let hint = "Add --yes to do it, or --dry-run to list them.";
                return Err(Error::usage(format!("this would delete {what}")).hint(hint));
            }
        }
    }
    let pruned: Pruned = client.command(prune(args.dry_run)).await?;
    if args.json.json {
        return stdio::json(&pruned);
    }
    if args.dry_run {
        return stdio::out(pruned.threads.iter().map(|id| format!("{id}\n")).collect::<String>());
    }
    pruned.notes.iter().for_each(|note| view::tell(note));
    let copies = (pruned.copies > 0).then(|| format!(", and {}", view::count(pruned.copies, "saved worktree")));
    view::tell(&format!("Removed {}{}.", view::count(pruned.threads.len(), "thread"), copies.unwrap_or_default()));
    Ok(())
}
