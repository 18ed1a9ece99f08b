//! The agent, its model and mode, and what it may do unasked, as the editor's own pickers.

use segue_acp::RpcError;
use segue_model::{AgentRow, Choices, Command, Prompt, Result, ThreadRef, Warmed};
use serde_json::{Value, json};

use crate::session::Session;
use crate::{invalid, refusal};

/// In place of a mode, it leaves that to Segue, which takes one that holds the agent to what is allowed.
const OWN_MODE: &str = "segue";
const ALLOW: [(&str, &str); 3] =
    [("read", "Ask before edits and commands"), ("edit", "Ask before commands"), ("all", "Never ask")];

impl Session {
    /// Starts the agent of the next turn, and learns that turn's settings.
    pub async fn warm(&mut self) -> Result<()> {
        let Warmed { settings, commands, .. } = self.client.command(Command::Warm(self.next().into())).await?;
        self.settings = settings;
        if !commands.is_empty() {
            self.update(self.lowering.commands_named(&commands));
        }
        Ok(())
    }

    pub async fn choose(&mut self, option: &str, value: &str) -> Result<(), RpcError> {
        let listed = self.options.iter().find(|listed| listed["id"] == option || listed["configId"] == option);
        let values = listed
            .and_then(|listed| listed["options"].as_array())
            .ok_or_else(|| invalid(format!("there is no option `{option}`")))?;
        if values.iter().all(|listed| listed["value"] != value)
            && !(option == "model" && Choices::tier(value).is_some())
        {
            let values: Vec<_> = values.iter().filter_map(|listed| listed["value"].as_str()).collect();
            return Err(invalid(format!("`{value}` is no value of {option}, which has: {}", values.join(", "))));
        }
        let before = self.chosen.clone();
        match option {
            "agent" if value == self.settings.agent => {}
            "agent" => (self.chosen.agent, self.chosen.choices) = (Some(value.into()), Choices::default()),
            "model" => self.chosen.choices.model = Some(value.into()),
            "mode" => self.chosen.choices.mode = Some(if value == OWN_MODE { "" } else { value }.into()),
            _ => self.chosen.allow = value.parse().ok(),
        }
        if let Err(error) = self.warm().await {
            self.chosen = before;
            return Err(refusal(error));
        }
        self.list_options().await.map(|options| self.options = options).map_err(refusal)
    }

    /// Another client may have changed the thread, and an agent may have shown other models.
    pub async fn tell_options(&mut self) {
        if self.chosen == Prompt::default()
            && let Ok(thread) = self.client.thread(&ThreadRef { thread: Some(self.id.to_string()), cwd: None }).await
        {
            self.settings = thread.settings;
        }
        if let Some(options) = self.list_options().await.ok().filter(|options| *options != self.options) {
            self.update(json!({"sessionUpdate": "config_option_update", "configOptions": options}));
            self.options = options;
        }
    }

    pub async fn list_options(&mut self) -> Result<Vec<Value>> {
        let (settings, path) = (&self.settings, self.usual.env.get("PATH").unwrap_or_default());
        let cwd = if settings.cwd.is_dir() || self.client.host().is_some() { &settings.cwd } else { &self.usual.cwd };
        let mut agents = self.client.agents(path, cwd).await?;
        agents.retain(|agent| agent.installed);
        let own = agents.iter().find(|agent| agent.id == settings.agent);
        let models = if own.is_some() { self.client.models(Some(&settings.agent), path, cwd).await? } else { vec![] };
        let model = match &settings.choices.model {
            Some(chosen) => models
                .iter()
                .find(|model| model.id == *chosen || model.tiers.contains(chosen))
                .map(|model| &model.id)
                .or(Some(chosen)),
            None => models.iter().find(|model| model.default).or(models.first()).map(|model| &model.id),
        };
        let modes = own.iter().flat_map(|agent| &agent.capabilities.modes).map(|mode| (mode.clone(), mode.clone()));
        let modes: Vec<_> = [(OWN_MODE.into(), "Chosen by Segue".into())].into_iter().chain(modes).collect();
        let select = |id, name, category, current: &str, mut choices: Vec<(String, String)>| {
            if choices.iter().all(|(value, _)| value != current) {
                choices.push((current.into(), current.into()));
            }
            self.peer.version.select(id, name, category, current, &choices)
        };
        // Two set-ups of one program bear the same name.
        let label = |agent: &AgentRow| match agents.iter().filter(|other| other.name == agent.name).count() {
            1 => agent.name.clone(),
            _ => format!("{} ({})", agent.name, agent.id),
        };
        let mode = settings.choices.mode.as_deref().or((modes.len() > 1).then_some(OWN_MODE));
        let options = [
            Some(select(
                "agent",
                "Agent",
                "_agent",
                &settings.agent,
                agents.iter().map(|agent| (agent.id.clone(), label(agent))).collect(),
            )),
            model.map(|model| {
                select(
                    "model",
                    "Model",
                    "model",
                    model,
                    models.iter().map(|model| (model.id.clone(), model.name.clone())).collect(),
                )
            }),
            mode.map(|mode| select("mode", "Mode", "mode", mode, modes)),
            Some(select(
                "allow",
                "Allow",
                "_allow",
                &settings.allow.to_string(),
                ALLOW.map(|(value, name)| (value.into(), name.into())).into(),
            )),
        ];
        Ok(options.into_iter().flatten().collect())
    }
}
