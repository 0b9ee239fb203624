//! Gathers the tokens of all the requests in progress into shared forward passes.
//!
//! Each request has a thread of its own, which hands in its next tokens and waits for their logits.

use std::{
    collections::HashSet,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    thread,
    time::{Duration, Instant},
};

use rayon::ThreadPool;

use crate::{
    error::Error,
    kernel::{BATCH, Cpu},
    network::{self, KvCache, Sequence},
    weights::Weights,
};

/// A job of up to this many tokens is taken to be a reply in progress, with its draft.
const MAX_DECODE_TOKENS: usize = 16;
/// The most tokens in a pass that a reply shares with a prompt, which would otherwise slow it more.
const MIXED_BATCH: usize = 32;
/// The next pass waits for the last one's requests for this share of the time that it took.
const PATIENCE: f32 = 0.25;
const MIN_PATIENCE: Duration = Duration::from_millis(2);

/// The thread that runs the passes, which ends when this and all its seats are dropped.
pub(super) struct Batcher {
    messages: Sender<Message>,
    seats: AtomicU64,
}

/// One request's way into the passes.
pub(super) struct Seat {
    id: u64,
    messages: Sender<Message>,
}

enum Message {
    Job(Job),
    Left(u64),
}

struct Job {
    seat: u64,
    kv_cache: KvCache,
    tokens: Vec<u32>,
    wanted: usize,
    reply: Sender<Advanced>,
}

/// A job's KV cache after its pass, and its logits.
type Advanced = (KvCache, Vec<Vec<f32>>);

impl Batcher {
    pub(super) fn start(
        cpu: Cpu,
        weights: Arc<Weights>,
        pool: Arc<ThreadPool>,
    ) -> Result<Self, Error> {
        let (messages, inbox) = mpsc::channel();
        let forward = move |sequences: &mut [Sequence]| {
            pool.install(|| network::forward(cpu, &weights, sequences))
        };
        let thread = thread::Builder::new().name("cantus-local-batcher".into());
        thread.spawn(move || serve(&inbox, forward)).map_err(Error::internal)?;
        Ok(Self { messages, seats: AtomicU64::new(0) })
    }

    pub(super) fn seat(&self) -> Seat {
        Seat { id: self.seats.fetch_add(1, Ordering::Relaxed), messages: self.messages.clone() }
    }
}

impl Seat {
    /// Appends as many of `tokens` to `kv_cache` as the next pass has room for. It gives the logits
    /// after those that are among the last `wanted` of `tokens`.
    pub(super) fn advance(
        &self,
        kv_cache: &mut KvCache,
        tokens: &[u32],
        wanted: usize,
    ) -> Result<Vec<Vec<f32>>, Error> {
        let (batch, later) = tokens.split_at(tokens.len().min(BATCH));
        let (reply, outcome) = mpsc::channel();
        let _ = self.messages.send(Message::Job(Job {
            seat: self.id,
            kv_cache: std::mem::take(kv_cache),
            tokens: batch.to_vec(),
            wanted: wanted.saturating_sub(later.len()),
            reply,
        }));
        let logits;
        (*kv_cache, logits) = outcome.recv().map_err(|_| Error::internal("it panicked"))?;
        Ok(logits)
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let _ = self.messages.send(Message::Left(self.id));
    }
}

fn serve(inbox: &Receiver<Message>, forward: impl Fn(&mut [Sequence]) -> Vec<Vec<f32>>) {
    let (mut waiting, mut expected, mut deadline) = (Vec::new(), HashSet::new(), Instant::now());
    loop {
        let message = if waiting.is_empty() {
            let Ok(message) = inbox.recv() else { return };
            Some(message)
        } else if expected.is_empty() {
            inbox.try_recv().ok()
        } else {
            inbox.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok()
        };
        match message {
            Some(Message::Left(seat)) => _ = expected.remove(&seat),
            Some(Message::Job(job)) => {
                expected.remove(&job.seat);
                waiting.push(job);
            }
            None => {
                let (jobs, start) =
                    (Vec::from_iter(waiting.drain(..waiting.len().min(BATCH))), Instant::now());
                expected = jobs.iter().map(|job| job.seat).collect();
                // A panic drops the jobs, which fails their requests and no others.
                let _ = catch_unwind(AssertUnwindSafe(|| run_pass(jobs, &forward)));
                deadline = Instant::now() + start.elapsed().mul_f32(PATIENCE).max(MIN_PATIENCE);
            }
        }
    }
}

fn run_pass(mut jobs: Vec<Job>, forward: impl Fn(&mut [Sequence]) -> Vec<Vec<f32>>) {
    jobs.sort_by_key(|job| job.tokens.len());
    let shares = shares(&Vec::from_iter(jobs.iter().map(|job| job.tokens.len())));
    for (job, share) in jobs.iter_mut().zip(shares) {
        job.wanted = job.wanted.saturating_sub(job.tokens.len() - share).min(share);
        job.tokens.truncate(share);
    }
    let sequences = jobs.iter_mut().map(|Job { kv_cache, tokens, wanted, .. }| Sequence {
        kv_cache,
        tokens,
        wanted: *wanted,
    });
    let mut logits = forward(&mut Vec::from_iter(sequences)).into_iter();
    for job in jobs {
        let _ = job.reply.send((job.kv_cache, logits.by_ref().take(job.wanted).collect()));
    }
}

/// How many tokens of each job go into a pass, given their `lengths` in rising order. Short jobs go
/// in whole, and long ones share the rest.
fn shares(lengths: &[usize]) -> Vec<usize> {
    let (replies, prompts) =
        lengths.split_at(lengths.partition_point(|&it| it <= MAX_DECODE_TOKENS));
    let mut room = match replies.iter().sum::<usize>() {
        taken if taken > 0 && taken + prompts.len() <= MIXED_BATCH => MIXED_BATCH,
        _ => BATCH,
    };
    let share = |(index, &length): (usize, &usize)| {
        let share = length.min(room / (lengths.len() - index));
        room -= share;
        share
    };
    lengths.iter().enumerate().map(share).collect()
}

#[cfg(test)]
mod tests;
