//! The sieve finds the places where a rule could begin. A lazy DFA reads on from those alone.

use std::collections::BTreeSet;
use std::error::Error;
use std::sync::{Mutex, PoisonError};

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::{start, syntax};
use regex_automata::{Anchored, MatchKind};

use crate::folding::{Folded, is_blank, next_byte};
use crate::prefixes::prefixes;
use crate::sieve::{SHORT, Sieve, begins, keep};

/// A match ends before its opening has come up this many more times, which keeps time linear.
const REPEATS: usize = 3;
/// How far walks go together. It is more than the gaps that most rules allow.
const FIRST_STEPS: usize = 128;
/// The steps in a turn.
const STRIDE: usize = 4;
/// How many walks are gathered before they set out.
const BATCH: usize = 1 << 10;
const NEVER_GIVES_UP: &str = "a lazy DFA with no quit bytes and no clearing limit cannot fail";

pub struct Engine {
    sieve: Sieve,
    dfa: DFA,
    cache: Mutex<Cache>,
    reach: usize,
}

fn opening(folded: &[u8]) -> impl Iterator<Item = &u8> {
    folded.iter().filter(|&&byte| !is_blank(byte)).take(SHORT)
}

impl Engine {
    pub fn new(
        patterns: &[String],
        openings: &[String],
        reach: usize,
    ) -> Result<Self, Box<dyn Error>> {
        let syntax = syntax::Config::new().unicode(false).utf8(false);
        let patterns = syntax::parse_many_with(patterns, &syntax)?;
        let prefixes: Vec<_> = patterns.iter().flat_map(prefixes).collect();
        if prefixes.iter().any(|each| each.len() < 2)
            || openings.iter().any(|each| each.len() != SHORT)
        {
            return Err("a pattern must begin with a word, and an opening have four bytes".into());
        }
        let config = thompson::Config::new()
            .utf8(false)
            .which_captures(WhichCaptures::None);
        let nfa = thompson::Compiler::new()
            .configure(config)
            .build_many_from_hir(&patterns)?;
        let config = DFA::config()
            .match_kind(MatchKind::All)
            .cache_capacity(32 << 20);
        let dfa = DFA::builder().configure(config).build_from_nfa(nfa)?;
        Ok(Self {
            sieve: Sieve::new(openings, &prefixes),
            cache: Mutex::new(dfa.create_cache()),
            dfa,
            reach,
        })
    }

    /// The rule after the last pattern stands for an invisible character.
    pub fn hits(&self, text: &Folded) -> Vec<(usize, usize)> {
        let mut cache = self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let (folded, invisible) = (text.bytes(), self.dfa.pattern_len());
        let mut hits: Vec<_> = text.strays.iter().map(|&at| (at, invisible)).collect();
        let mut walk = |offsets: &mut Vec<usize>| {
            for at in self.surviving(text, offsets, &mut cache) {
                let rules = self.matching(&folded[at..], &mut cache);
                hits.extend(rules.into_iter().map(|rule| (at, rule)));
            }
            offsets.clear();
        };
        let mut passed = Vec::with_capacity(BATCH / 8);
        self.sieve.sift(text, |start, offsets| {
            passed.extend(offsets.iter().map(|&at| start + usize::from(at)));
            if passed.len() >= BATCH {
                walk(&mut passed);
            }
        });
        walk(&mut passed);
        hits.sort_unstable();
        hits
    }

    /// The offsets but those from which the DFA soon dies, as it does from nearly all. The walks
    /// take turns, so that the processor can work on several at once.
    fn surviving(&self, text: &Folded, offsets: &[usize], cache: &mut Cache) -> Vec<usize> {
        let (padded, length, state) = (&text.padded[1..], text.len(), self.start(cache));
        // Each has where it began, where it is, and its state.
        let mut walks: Vec<_> = offsets.iter().map(|&at| (at, at, state)).collect();
        let (mut walks, mut survivors) = (&mut walks[..], Vec::new());
        let clearings = cache.clear_count();
        for _ in 0..FIRST_STEPS / STRIDE {
            walks = keep(walks, |(start, at, state)| {
                // A cache that was cleared has lost the state.
                let mut survives = cache.clear_count() != clearings;
                if !survives {
                    for _ in 0..STRIDE {
                        *state = self.step(cache, *state, next_byte(padded, at));
                        survives |= state.is_match();
                    }
                }
                if survives || *at > length {
                    survivors.push(*start);
                    return false;
                }
                !state.is_dead()
            });
            if walks.is_empty() {
                break;
            }
        }
        survivors.extend(walks.iter().map(|walk| walk.0));
        survivors
    }

    fn start(&self, cache: &mut Cache) -> LazyStateID {
        let anchored = start::Config::new().anchored(Anchored::Yes);
        self.dfa
            .start_state(cache, &anchored)
            .expect(NEVER_GIVES_UP)
    }

    #[inline(always)]
    fn step(&self, cache: &mut Cache, state: LazyStateID, byte: u8) -> LazyStateID {
        self.dfa
            .next_state(cache, state, byte)
            .expect(NEVER_GIVES_UP)
    }

    /// The patterns that match at the start of `folded`.
    fn matching(&self, folded: &[u8], cache: &mut Cache) -> BTreeSet<usize> {
        let mut state = self.start(cache);
        let (mut matched, mut repeats, mut at) = (BTreeSet::new(), 0, 0);
        for _ in 0..self.reach {
            if at == folded.len() {
                break;
            }
            if at > 0 && (folded[at] == folded[0]) & begins(folded[at - 1], folded[at]) {
                repeats += usize::from(opening(&folded[at..]).eq(opening(folded)));
                if repeats == REPEATS {
                    break;
                }
            }
            state = self.step(cache, state, next_byte(folded, &mut at));
            if state.is_dead() {
                return matched;
            }
            self.note(state, cache, &mut matched);
        }
        state = self.dfa.next_eoi_state(cache, state).expect(NEVER_GIVES_UP);
        self.note(state, cache, &mut matched);
        matched
    }

    #[inline(always)]
    fn note(&self, state: LazyStateID, cache: &Cache, matched: &mut BTreeSet<usize>) {
        if state.is_match() {
            let pattern = |index| self.dfa.match_pattern(cache, state, index).as_usize();
            matched.extend((0..self.dfa.match_len(cache, state)).map(pattern));
        }
    }
}
