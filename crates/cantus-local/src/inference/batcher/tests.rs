use std::sync::Mutex;

use super::*;

/// Serves `jobs`, which are all there before the first pass, and gives each pass's lengths.
fn passes(
    jobs: impl IntoIterator<Item = Job>,
    forward: impl Fn(&mut [Sequence]) -> Vec<Vec<f32>>,
) -> Vec<Vec<usize>> {
    let ((messages, inbox), passes) = (mpsc::channel(), Mutex::new(Vec::new()));
    jobs.into_iter().for_each(|job| messages.send(Message::Job(job)).unwrap());
    drop(messages);
    serve(&inbox, |sequences| {
        passes.lock().unwrap().push(sequences.iter().map(|it| it.tokens.len()).collect());
        forward(sequences)
    });
    passes.into_inner().unwrap()
}

fn job(seat: u64, length: usize, wanted: usize) -> (Job, Receiver<Advanced>) {
    let (reply, outcome) = mpsc::channel();
    let tokens = vec![seat as u32; length];
    (Job { seat, kv_cache: KvCache::default(), tokens, wanted, reply }, outcome)
}

/// Each token's only logit is the token itself.
fn echo(sequences: &mut [Sequence]) -> Vec<Vec<f32>> {
    sequences.iter().flat_map(|it| vec![vec![it.tokens[0] as f32]; it.wanted]).collect()
}

#[test]
fn replies_share_a_short_pass_with_a_long_prompt_and_each_gets_its_own_logits() {
    let (jobs, outcomes): (Vec<_>, Vec<_>) =
        [job(1, BATCH, 1), job(2, 3, 3), job(3, 1, 1)].into_iter().unzip();
    assert_eq!(passes(jobs, echo), [[1, 3, MIXED_BATCH - 4]]);
    let logits = outcomes.iter().map(|outcome| outcome.recv().unwrap().1.concat());
    assert_eq!(Vec::from_iter(logits), [vec![], vec![2.0; 3], vec![3.0]]);
}

#[test]
fn a_panic_fails_the_jobs_of_its_pass_and_no_others() {
    let (jobs, outcomes): (Vec<_>, Vec<_>) = (0..=BATCH as u64).map(|seat| job(seat, 1, 1)).unzip();
    passes(jobs, |sequences| {
        assert_eq!(sequences.len(), 1, "the first pass is meant to fail");
        echo(sequences)
    });
    let served = outcomes.iter().filter_map(|outcome| Some(outcome.recv().ok()?.1.concat()));
    assert_eq!(Vec::from_iter(served), [[BATCH as f32]]);
}

#[test]
fn every_job_gets_a_share_and_no_pass_is_too_long() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..2000 {
        let (count, longest) = (1 << rng.u32(..=6), 1 << rng.u32(..=6));
        let mut lengths = Vec::from_iter((0..rng.usize(1..=count)).map(|_| rng.usize(1..=longest)));
        lengths.sort_unstable();
        let shares = shares(&lengths);
        let (taken, wanted): (usize, usize) = (shares.iter().sum(), lengths.iter().sum());
        assert!(shares.iter().zip(&lengths).all(|(share, length)| (1..=*length).contains(share)));
        assert!((wanted.min(MIXED_BATCH)..=BATCH).contains(&taken), "{lengths:?}: {shares:?}");
    }
}
