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
        "Reply with `segue approve ASK`, `segue deny ASK` or `segue answer ASK ...`."
    });
    Ok(())
}

pub async fn answer(mut client: Client, ask: String, answer: Answer) -> Result<()> {
    let done = format!("{} {ask}.", if answer == Answer::Deny { "Denied" } else { "Answered" });
    client.command::<()>(Command::Answer { ask, answer }).await?;
    view::tell(&done);
    Ok(())
}

pub async fn fill(mut client: Client, ask: String, words: &[String]) -> Result<()> {
    let form = client.asks().await?.into_iter().find(|open| open.ask.id == ask).and_then(|open| open.ask.form);
    let text = words.join(" ");
    let Some(form) = form else { return answer(client, ask, Answer::Option(text)).await };
    let names: Vec<_> = segue_model::form::fields(&form).map(|field| field.name).collect();
    let pairs = words.iter().map(|word| {
        crate::args::variable(word).ok().filter(|(name, _)| names.len() > 1 || names.contains(&name.as_str()))
    });
    let given = match (
        serde_json::from_str(&text),
        pairs.map(|pair| pair.map(|(name, value)| (name, value.into()))).collect(),
        &names[..],
    ) {
        (Ok(object), ..) | (_, Some(object), _) => object,
        (_, _, [only]) => [((*only).to_owned(), text.into())].into_iter().collect(),
        _ => {
            return Err(segue_model::Error::usage(format!(
                "give the form's fields as NAME=VALUE: {}",
                names.join(", ")
            )));
        }
    };
    answer(client, ask, Answer::Form(given)).await
}
