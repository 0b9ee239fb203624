use cantus_core::memory::{Embed, Purpose};
use cantus_providers::OpenAiEmbedder;
use serde_json::{Value, json};

use crate::mock::{Answer, Mock};

#[tokio::test]
async fn texts_go_in_batches_and_vectors_come_back_in_order() {
    let mock = Mock::new(|_, request| {
        let input = request["body"]["input"].as_array().unwrap().iter().enumerate();
        let vector = |(index, text): (usize, &Value)| {
            json!({ "index": index, "embedding": [text.as_str().unwrap().len(), 0.5] })
        };
        Answer::json(json!({ "data": input.rev().map(vector).collect::<Value>() }))
    })
    .await;
    let embedder = OpenAiEmbedder::compatible(&mock.url, "e5")
        .with_batch_size(2)
        .with_dimensions(2)
        .with_prefixes("q: ", "");
    let vectors =
        embedder.embed(vec!["abc".into(), String::new(), "潮汐".into()], Purpose::Passage);
    assert_eq!(vectors.await.unwrap(), [[3.0, 0.5], [1.0, 0.5], [6.0, 0.5]]);
    assert_eq!(embedder.embed(vec!["a".into()], Purpose::Query).await.unwrap(), [[4.0, 0.5]]);
    assert!(embedder.embed(Vec::new(), Purpose::Query).await.unwrap().is_empty());

    let requests = mock.requests();
    assert_eq!((requests.len(), embedder.name()), (3, "openai:e5"));
    assert_eq!(requests[2]["target"], "/v1/embeddings");
    let body =
        json!({ "model": "e5", "input": ["q: a"], "dimensions": 2, "encoding_format": "float" });
    assert_eq!(requests[2]["body"], body);
}

#[tokio::test]
async fn a_memory_sends_batches_of_the_size_that_was_set() {
    let data = json!({ "data": vec![json!({ "embedding": [1] }); 50] });
    let mock = Mock::playing(vec![Answer::json(data)]).await;
    let embedder: Box<dyn Embed> =
        Box::new(OpenAiEmbedder::compatible(&mock.url, "e5").with_batch_size(50));
    let chunks = Embed::embed_chunks(&embedder, vec!["a".into(); 50], Purpose::Passage);
    assert_eq!((chunks.await.unwrap().len(), mock.requests().len()), (50, 1));
}

#[tokio::test]
async fn unsound_vectors_are_refused() {
    for (data, message) in [
        (json!([{ "embedding": [1] }]), "1 vectors came for 2 texts"),
        (json!([{ "embedding": [1] }, { "embedding": [1, 2] }]), "not all 1 finite numbers"),
        (json!([{ "embedding": [1] }, { "embedding": [1e99] }]), "not all 1 finite numbers"),
        (json!([{ "embedding": [null] }, { "embedding": [1] }]), "holds no reply"),
    ] {
        let mock = Mock::playing(vec![Answer::json(json!({ "data": data }))]).await;
        let embedder = OpenAiEmbedder::compatible(&mock.url, "e5");
        let error = embedder.embed(vec!["a".into(); 2], Purpose::Query).await.unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}
