//! What a turn has spent, and ending it when that is over a budget.

use segue_agents::Agent;
use segue_model::{Budget, Dollars, Ending, Outcome, Settings, Spent};

use super::Machine;

impl Machine {
    /// Agents give the cost of their whole session. One that has gone down was begun afresh.
    fn cost_of_leg(&self) -> Option<Dollars> {
        let agent = self.state.agent.as_ref()?;
        let now = agent.session.meter().session_cost?;
        let before = self.thread_now().session_on(&agent.settings.agent)?.cost?;
        Some(Dollars(now.0.checked_sub(before.0).unwrap_or(now.0)))
    }

    /// How the turn ends if it is over a budget, once its present leg has spent this.
    fn overdraft(&self, leg: Spent) -> Option<Ending> {
        let turn = self.state.turn.as_ref()?;
        let ending = |spent, which, budget, hint| Ending {
            over_budget: true,
            ..Ending::because(Outcome::Limit, format!("{spent} is over {which} budget of {budget}")).hint(hint)
        };
        let (own, daily) = (turn.job.settings.budget, self.state.limits.daily_budget);
        if let Some(spent) = own.exceeded_by(turn.spent_so_far + leg) {
            return Some(ending(
                spent,
                "the turn's",
                own,
                "The work so far is kept. Go on with: segue run -c --budget MORE PROMPT",
            ));
        }
        let (origin, shared) = match &turn.job.settings.parent {
            Some(parent) => ((&*parent.origin.0, parent.origin.1), parent.budget),
            None => ((&*self.thread.id, turn.job.turn), own),
        };
        let kin = (!shared.is_none()).then(|| self.hub.spent_by_kin(origin, &self.thread.id).ok()).flatten();
        if let Some(spent) = kin.and_then(|kin| shared.exceeded_by(kin + leg)) {
            return Some(ending(spent, "the shared", shared, "A turn shares its budget with all that it delegates."));
        }
        let today = (!daily.is_none()).then(|| self.hub.store.spent_today(self.now).ok())??;
        Some(ending(
            daily.exceeded_by(today + leg + self.spent_by_others())?,
            "the daily",
            daily,
            "It begins anew at midnight. limits.daily_budget sets it.",
        ))
    }

    fn spent_by_others(&self) -> Spent {
        let running = crate::lock(&self.hub.spending);
        running
            .iter()
            .filter(|(thread, _)| **thread != self.thread.id)
            .fold(Spent::default(), |sum, (_, spent)| sum + *spent)
    }

    fn has_budget(&self) -> bool {
        self.state
            .turn
            .as_ref()
            .is_some_and(|turn| !turn.job.settings.budget.is_none() || !self.state.limits.daily_budget.is_none())
    }

    pub(super) fn refuse_if_spent(&mut self) {
        self.overdraft(Spent::default()).into_iter().for_each(|ending| self.stop(ending));
    }

    pub(super) fn watch_budget(&mut self) {
        let Some(meter) = self.state.agent.as_ref().filter(|_| self.has_budget()).map(|agent| agent.session.meter())
        else {
            return;
        };
        if self.metered.replace(meter) != Some(meter) {
            let leg = Spent { tokens: meter.least_tokens, cost: self.cost_of_leg().unwrap_or_default() };
            crate::lock(&self.hub.spending).insert(self.thread.id.clone(), leg);
            self.overdraft(leg).into_iter().for_each(|ending| self.stop(ending));
        }
    }

    /// Adds what the leg cost. Some agents tell only at the end, and a turn that went over is not done.
    pub(super) fn account(&mut self, mut ending: Ending) -> Ending {
        crate::lock(&self.hub.spending).remove(&self.thread.id);
        let is_counted = self.state.turn.as_ref().is_none_or(|turn| !turn.sent || turn.ending.is_some());
        let Some(session) = self.state.agent.as_ref().filter(|_| !is_counted).map(|agent| &agent.session) else {
            return ending;
        };
        let meter = session.meter();
        (ending.model, ending.session_cost, ending.cost) =
            (session.current_model(), meter.session_cost, self.cost_of_leg());
        let stated = ending.usage.map_or(0, |usage| usage.total_tokens);
        let tokens =
            if ending.usage.is_some_and(|usage| !usage.partial) { stated } else { stated.max(meter.least_tokens) };
        ending.estimated_tokens = (tokens > stated && session.has_answered()).then_some(tokens);
        let leg = Spent { tokens, cost: ending.cost.unwrap_or_default() };
        let over = self.overdraft(leg);
        let Some(turn) = &mut self.state.turn else { return ending };
        turn.spent_so_far = turn.spent_so_far + leg;
        turn.last_leg |= over.is_some();
        match over.filter(|_| ending.outcome == Outcome::Done) {
            Some(Ending { outcome, detail, hint, .. }) => {
                let detail = detail.map(|detail| format!("{detail}, though the agent had finished"));
                Ending { outcome, detail, hint, over_budget: true, ..ending }
            }
            None => ending,
        }
    }

    /// Says which budget has nothing to count on this agent.
    pub(super) fn unmetered(&self, agent: &Agent, settings: &Settings) -> Option<String> {
        let budgets = [settings.budget, self.state.limits.daily_budget];
        budgets.iter().find(|budget| !budget.is_none())?;
        let (tokens, cost) = self.hub.store.has_reported(&agent.name).ok().flatten().unwrap_or(agent.reports());
        let (what, budget) = budgets.into_iter().find_map(|budget| match budget {
            Budget::Tokens(_) if !tokens => Some(("tokens", budget)),
            Budget::Cost(_) if !cost => Some(("cost", budget)),
            _ => None,
        })?;
        Some(format!(
            "{} is not known to report its {what}, so the budget of {budget} may have nothing to count.",
            agent.name
        ))
    }
}
