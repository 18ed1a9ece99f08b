use segue_client::Client;
use segue_model::Result;

use super::agents;
use crate::stdio;
use crate::view::{self, Paint};

pub async fn doctor(mut client: Client, agent: Option<String>, json: bool) -> Result<u8> {
    let checkups = agents::check(&mut client, Vec::from_iter(agent), false).await?;
    let healthy = !checkups.is_empty() && checkups.iter().all(|checkup| checkup.ok);
    if checkups.is_empty() {
        view::tell("No agent is installed. `segue agents` shows how to install one.");
    }
    if json {
        return stdio::json(&checkups).map(|()| u8::from(!healthy));
    }
    let paint = Paint::of(std::io::stdout());
    for checkup in checkups {
        let mut card = paint.bold(&checkup.agent) + "\n";
        for step in checkup.steps {
            let mark = if step.ok { paint.green("✓") } else { paint.red("✗") };
            card += &format!("{mark} {:13}{}\n", step.step, view::inert(&step.detail));
            card.extend(step.stderr.map(|stderr| view::output_tail(&stderr, paint)));
            card.extend(step.hint.map(|hint| format!("  {}\n", paint.bold(&hint))));
        }
        stdio::out(card)?;
    }
    Ok(u8::from(!healthy))
}
