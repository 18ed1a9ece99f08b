use segue_client::Client;
use segue_model::{Answer, Command, Result};

use crate::view::{self, Paint};
use crate::{context, stdio};

pub async fn inbox(mut client: Client, json: bool) -> Result<()> {
    let asks = client.asks().await?;
    if json {
        return stdio::json(&asks);
    }
    let (paint, now) = (Paint::of(std::io::stdout()), context::now());
    for open in &asks {
        let age = view::rough_time(now.saturating_sub(open.time));
        let heading = format!(
            "{}  {}",
            paint.bold(&open.ask.id),
            paint.dim(&format!("thread {} · {} · {age}", open.thread, open.agent))
        );
        stdio::out(format!("{heading}\n{}\n", view::ask_card(&open.ask, paint)))?;
    }
    view::tell(if asks.is_empty() {
        "Nothing is waiting."
    } else {
        "Answer with `segue approve ASK` or `segue deny ASK`."
    });
    Ok(())
}

pub async fn answer(mut client: Client, ask: String, answer: Answer) -> Result<()> {
    let done = format!("{} {ask}.", if answer == Answer::Deny { "Denied" } else { "Answered" });
    client.command::<()>(Command::Answer { ask, answer }).await?;
    view::tell(&done);
    Ok(())
}
