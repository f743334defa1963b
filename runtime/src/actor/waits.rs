//! Explains long waits, and names the messages that were never received.
//!
//! A rank that has waited long asks all others what they are doing, and makes one notice of their accounts.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{Actor, INTERNAL, Pattern, Space, receiving::Message, short, wire::Frame};

/// How often operations that wait are looked at.
const REVIEW_EVERY: Duration = Duration::from_millis(500);
/// How long the others have for their accounts.
const ANSWER_TIME: Duration = Duration::from_secs(1);
/// The most that a list in a notice shows.
const SHOWN: usize = 4;
const MOST_ACCOUNTS: usize = 16;

/// What each rank waits for.
pub(super) type Accounts = BTreeMap<usize, String>;

/// Counts a rank's sends and receives that were created and never polled, which its actor knows nothing of.
#[derive(Debug, Clone, Default)]
pub(crate) struct Unpolled(Arc<AtomicUsize>);

impl Unpolled {
    #[inline]
    pub fn add(&self) {
        self.0.fetch_add(1, Relaxed);
    }

    #[inline]
    pub fn remove_once(&self, is_removed: &mut bool) {
        if !std::mem::replace(is_removed, true) {
            self.0.fetch_sub(1, Relaxed);
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Waits {
    /// How long a wait lasts before it is explained. It doubles with each notice.
    pub patience: Option<Duration>,
    pub unpolled: Unpolled,
    /// For the user's eyes.
    pub notices: Vec<String>,
    /// When the next review is due, and what the actor's clock showed at the last.
    next_review: Option<(Instant, u64)>,
    /// The age of the oldest unexplained wait, and when it was first seen.
    oldest: Option<(u64, Instant)>,
    /// Operations up to this age have been in a notice.
    explained: u64,
    /// Whether the patience has doubled since the last review.
    has_doubled: bool,
    has_listed_unreceived: bool,
    has_told_of_strain: bool,
    /// When the notice is due, and the accounts so far.
    inquiry: Option<(Instant, Accounts)>,
    /// The same for `rankwise status`.
    asked: Option<Accounts>,
}

impl Actor {
    /// When the waits are next looked at, if there are any.
    pub(super) fn review_due(&self) -> Option<Instant> {
        let is_idle = self.calls.is_empty() && self.receives.is_empty() && self.sends.is_empty();
        self.waits.next_review.filter(|_| !is_idle || self.waits.inquiry.is_some()).map(|(due, _)| due)
    }

    #[inline]
    pub(super) fn review_waits(&mut self, now: Instant) {
        if self.waits.next_review.is_none_or(|(due, _)| now >= due) {
            self.review(now);
        }
    }

    fn review(&mut self, now: Instant) {
        let before = self.waits.next_review.replace((now + REVIEW_EVERY, self.clock));
        self.waits.has_doubled = false;
        self.remind(before.map_or(0, |(_, age)| age));
        if let Some((_, accounts)) = self.waits.inquiry.take_if(|(due, _)| now >= *due) {
            let (me, lines) = (self.me, self.lines(0..self.peers.len(), accounts));
            self.waits
                .notices
                .push(format!("rank {me} has waited long. That is no error if another is only slow.{lines}"));
        }
        let calls = self.calls.values().map(|call| call.age);
        let receives =
            self.receives.values().filter(|receive| receive.message.is_none()).map(|receive| receive.age);
        let ages = calls.chain(receives).chain(self.sends.keys().copied());
        let oldest = ages.filter(|&age| age > self.waits.explained).min();
        let same = self.waits.oldest.filter(|&(age, _)| Some(age) == oldest);
        self.waits.oldest = same.or(oldest.map(|age| (age, now)));
        if self
            .waits
            .oldest
            .zip(self.waits.patience)
            .is_some_and(|((_, since), patience)| now - since >= patience)
        {
            self.note_explained();
            self.waits.inquiry = Some((now + ANSWER_TIME, BTreeMap::from([(self.me, self.account())])));
            self.tell_others(&Frame::Inquiry { is_for_notice: true });
        }
    }

    fn note_explained(&mut self) {
        // Several ranks may ask at once.
        if !std::mem::replace(&mut self.waits.has_doubled, true) {
            self.waits.patience = self.waits.patience.map(|patience| patience.saturating_mul(2));
        }
        (self.waits.explained, self.waits.oldest) = (self.clock, None);
    }

    /// Asks all ranks what they wait for.
    #[cfg(target_os = "linux")]
    pub fn ask_status(&mut self) {
        self.waits.asked = Some(BTreeMap::from([(self.me, self.account())]));
        self.tell_others(&Frame::Inquiry { is_for_notice: false });
    }

    /// Their answers, once all have come or it is time to do without the rest.
    #[cfg(target_os = "linux")]
    pub fn take_status(&mut self, is_time: bool) -> Option<String> {
        let has_answered = |peer| self.waits.asked.as_ref().is_some_and(|asked| asked.contains_key(&peer));
        let is_whole =
            (0..self.peers.len()).all(|peer| has_answered(peer) || self.check_speaking(peer).is_err());
        let accounts = self.waits.asked.take_if(|_| is_whole || is_time)?;
        Some(format!("a job of {} ranks:{}", self.peers.len(), self.lines(0..self.peers.len(), accounts)))
    }

    pub(super) fn on_inquiry(&mut self, peer: usize, is_for_notice: bool) {
        if is_for_notice {
            // Of several that ask at once, the first rank gives the notice.
            self.waits.inquiry.take_if(|_| peer < self.me);
            self.note_explained();
        }
        self.replies.push((peer, Frame::Account(self.account())));
    }

    pub(super) fn on_account(&mut self, peer: usize, account: &str) {
        let account = printable(account);
        for accounts in
            self.waits.inquiry.iter_mut().map(|(_, accounts)| accounts).chain(&mut self.waits.asked)
        {
            accounts.insert(peer, account.clone());
        }
    }

    pub fn report_strain(&mut self, symptom: String) {
        self.replies.push((0, Frame::Strained(symptom)));
    }

    pub(super) fn on_strained(&mut self, peer: usize, symptom: &str) {
        if !std::mem::replace(&mut self.waits.has_told_of_strain, true) {
            self.waits.notices.push(format!(
                "the CPU, not the emulated link, is the limit: rank {peer} {}. Times will be longer than on such a \
                 network; use a slower link or fewer ranks",
                printable(symptom)
            ));
        }
    }

    /// A line for each account, with the ranks that have given it.
    pub(super) fn lines(&self, ranks: impl Iterator<Item = usize>, mut accounts: Accounts) -> String {
        let mut groups: Vec<(String, Vec<usize>)> = Vec::new();
        for rank in ranks {
            let silence = if self.check_speaking(rank).is_err() {
                "has shut down or is lost"
            } else {
                "does not answer"
            };
            let account = accounts.remove(&rank).unwrap_or_else(|| silence.into());
            match groups.iter_mut().find(|(known, _)| *known == account) {
                Some((_, ranks)) => ranks.push(rank),
                None => groups.push((account, vec![rank])),
            }
        }
        let line = |(account, ranks): &(String, Vec<usize>)| {
            format!("\n  rank {} {account}", listed(ranks.iter(), ", "))
        };
        let rest = Some(groups.len().saturating_sub(MOST_ACCOUNTS)).filter(|&rest| rest > 0);
        groups
            .iter()
            .take(MOST_ACCOUNTS)
            .map(line)
            .chain(rest.map(|rest| format!("\n  and {rest} more")))
            .collect()
    }

    /// What this rank waits for.
    pub fn account(&self) -> String {
        let mut calls: Vec<_> = self.calls.values().collect();
        calls.sort_by_key(|call| call.age);
        let calls = calls.into_iter().take(SHOWN).map(|call| {
            let name = format!("collective #{} on {:?}", call.number, self.name_of(call.comm));
            let Some(contract) = call.contract else {
                return self.at_site(self.me, call.site, format!("has never polled {name}, made"));
            };
            let space = Space { comm: call.comm, call: Some(call.number) };
            let open = self
                .receives
                .values()
                .filter(|receive| receive.pattern.space == space && receive.message.is_none());
            let awaited = listed(open.filter_map(|receive| receive.pattern.from), ", ");
            let whom = if awaited.is_empty() { awaited } else { format!(" for rank {awaited}") };
            self.at_site(self.me, call.site, format!("waits{whom} in {name}, {contract}"))
        });
        let open = self
            .receives
            .values()
            .filter(|receive| receive.pattern.space.call.is_none() && receive.message.is_none());
        let receives = open.take(SHOWN).map(|receive| self.explain_receive(receive.pattern));
        let sends =
            self.sends.values().filter(|send| send.envelope.space.call.is_none()).take(SHOWN).map(|send| {
                let (tag, name) = (send.envelope.tag, self.name_of(send.envelope.space.comm));
                format!("waits for rank {} to receive its message with tag {tag} on {name:?}", send.to)
            });
        let unpolled = Some(self.waits.unpolled.0.load(Relaxed)).filter(|&count| count > 0);
        let unpolled =
            unpolled.map(|count| format!("has made sends or receives and never polled them: {count}"));
        let account = calls.chain(receives).chain(sends).chain(unpolled).collect::<Vec<_>>().join("; ");
        if account.is_empty() { "is in no call".into() } else { short(&account).into() }
    }

    fn explain_receive(&self, Pattern { space, from, tag }: Pattern) -> String {
        let is_close = |message: &&Message| {
            let Pattern { space: their_space, from: sender, tag: their_tag } = message.address;
            let fits =
                [space == their_space, from.is_none() || from == sender, tag.is_none() || tag == their_tag];
            fits.iter().filter(|&&fits| fits).count() == 2
        };
        let close =
            listed(self.unreceived().filter(is_close).map(|message| self.describe_message(message)), " and ");
        format!(
            "waits for {} to send {} on {:?}{}{close}",
            from.map_or("any rank".into(), |rank| format!("rank {rank}")),
            tag.map_or("any tag".into(), |tag| format!("tag {tag}")),
            self.name_of(space.comm),
            if close.is_empty() { "" } else { ", and holds unmatched " },
        )
    }

    /// A notice of the messages that no receive has taken, the first time that it is asked for.
    pub fn take_unreceived(&mut self) -> Option<String> {
        let list = listed(self.unreceived().map(|message| self.describe_message(message)), " and ");
        let is_news =
            !std::mem::replace(&mut self.waits.has_listed_unreceived, true) && self.blames_peer.is_none();
        (is_news && !list.is_empty())
            .then(|| format!("rank {} has shut down and never received {list}", self.me))
    }

    fn unreceived(&self) -> impl Iterator<Item = &Message> {
        let is_users =
            |message: &&Message| message.contract.is_none() && message.address.space.comm & INTERNAL == 0;
        self.messages.values().filter(|message| message.receive.is_none()).filter(is_users)
    }

    fn describe_message(&self, message: &Message) -> String {
        let (amount, Pattern { space, tag, .. }) = (message.signature.amount(message.len), message.address);
        format!(
            "{amount} from rank {} with tag {} on {:?}",
            message.from(),
            tag.unwrap_or(0),
            self.name_of(space.comm)
        )
    }
}

pub(super) fn printable(text: &str) -> String {
    rankwise_net::printable(short(text), usize::MAX)
}

/// The first few, and how many more there are.
fn listed(mut items: impl Iterator<Item = impl ToString>, separator: &str) -> String {
    let first = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
