use segue_client::Client;
use segue_model::{Answer, Ask, Command, InboxRow, Result};

use crate::view;

async fn open_ask(client: &mut Client, id: &str) -> Result<Option<Ask>> {
    let asks = client
        .inbox()
        .await?
        .into_iter()
        .filter_map(|row| if let InboxRow::Ask(open) = row { Some(open.ask) } else { None });
    Ok(asks.into_iter().find(|ask| ask.id == id))
}

pub async fn answer(mut client: Client, ask: String, answer: Answer) -> Result<()> {
    let done = match answer {
        Answer::Deny | Answer::DenyWith(_) => format!("Denied {ask}."),
        Answer::Always(_) => format!(
            "Approved {ask}, and saved: {}.",
            view::always(&open_ask(&mut client, &ask).await?.unwrap_or_default())
        ),
        _ => format!("Answered {ask}."),
    };
    client.command::<()>(Command::Answer { ask, answer }).await?;
    view::tell(&done);
    Ok(())
}

pub async fn fill(mut client: Client, ask: String, words: &[String]) -> Result<()> {
    let form = open_ask(&mut client, &ask).await?.and_then(|ask| ask.form);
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
