//! An HTTP server on loopback that plays back answers, faults included, and records requests.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
};

/// One answer. Its body is `json`, or else `events` and then `text`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Answer {
    pub(crate) status: Option<u16>,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) json: Option<Value>,
    /// The data of each event. A string is sent as it is, and `type` names the event.
    pub(crate) events: Vec<Value>,
    pub(crate) text: String,
    pub(crate) text_repeats: Option<usize>,
    /// Follows the text.
    pub(crate) bytes: Vec<u8>,
    pub(crate) then: End,
    /// Sends this many comment lines first, 20 ms apart.
    pub(crate) pings: usize,
    /// Sends each byte as a chunk of its own, with lines that end in this.
    pub(crate) bytewise: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum End {
    #[default]
    Finish,
    /// Closes the connection with the body unfinished.
    Break,
    /// Keeps the connection open until the client leaves.
    Stall,
}

impl Answer {
    pub(crate) fn json(json: Value) -> Self {
        Self { json: Some(json), ..Self::default() }
    }

    fn body(&self) -> String {
        if let Some(json) = &self.json {
            return json.to_string();
        }
        let event = |data: &Value| match (data.as_str(), data["type"].as_str()) {
            (Some(data), _) => format!("data: {data}\n\n"),
            (_, Some(name)) => format!("event: {name}\ndata: {data}\n\n"),
            _ => format!("data: {data}\n\n"),
        };
        self.events.iter().map(event).collect::<String>()
            + &self.text.repeat(self.text_repeats.unwrap_or(1))
    }

    async fn write(&self, stream: &mut BufReader<TcpStream>) -> io::Result<()> {
        let kind = if self.json.is_some() { "application/json" } else { "text/event-stream" };
        let mut headers = self.headers.clone();
        headers.entry("content-type".into()).or_insert(kind.into());
        let headers: String = headers.iter().map(|(k, v)| format!("{k}: {v}\r\n")).collect();
        let status = self.status.unwrap_or(200);
        let framing = "connection: close\r\ntransfer-encoding: chunked\r\n\r\n";
        stream.write_all(format!("HTTP/1.1 {status} \r\n{headers}{framing}").as_bytes()).await?;
        let chunk =
            |bytes: &[u8]| [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat();
        for _ in 0..self.pings {
            stream.write_all(&chunk(b": ping\n\n")).await?;
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let body = self.body().replace('\n', self.bytewise.as_deref().unwrap_or("\n"));
        let body = [body.as_bytes(), &self.bytes].concat();
        let size = if self.bytewise.is_some() { 1 } else { usize::MAX };
        stream.write_all(&body.chunks(size).flat_map(chunk).collect::<Vec<_>>()).await?;
        match self.then {
            End::Finish => stream.write_all(b"0\r\n\r\n").await,
            End::Break => Ok(()),
            End::Stall => stream.read_to_end(&mut Vec::new()).await.map(drop),
        }
    }
}

/// A running server.
pub(crate) struct Mock {
    pub(crate) url: String,
    /// Each request as `{target, headers, body, text, at_ms}`.
    requests: Arc<Mutex<Vec<Value>>>,
    /// How many connections have ended.
    pub(crate) ended: watch::Receiver<usize>,
}

impl Mock {
    /// Gives `answers` in turn, and then the last one again.
    pub(crate) async fn playing(answers: Vec<Answer>) -> Self {
        Self::new(move |index, _| answers[index.min(answers.len() - 1)].clone()).await
    }

    /// Answers each request with what `answer` makes of its number and itself.
    pub(crate) async fn new(
        answer: impl Fn(usize, &Value) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (end, ended) = watch::channel(0);
        let mock = Self { url, requests: Arc::default(), ended };
        let shared = Arc::new((answer, mock.requests.clone(), end, Instant::now()));
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let shared = shared.clone();
                tokio::spawn(async move {
                    let (answer, requests, end, start) = &*shared;
                    let mut stream = BufReader::new(stream);
                    if let Some(mut request) = read(&mut stream).await {
                        request["at_ms"] = json!(start.elapsed().as_millis() as u64);
                        let answer = {
                            let mut requests = requests.lock().unwrap();
                            requests.push(request.clone());
                            answer(requests.len() - 1, &request)
                        };
                        answer.write(&mut stream).await.ok();
                    }
                    end.send_modify(|ended| *ended += 1);
                });
            }
        });
        mock
    }

    pub(crate) fn requests(&self) -> Vec<Value> {
        self.requests.lock().unwrap().clone()
    }
}

async fn read(stream: &mut BufReader<TcpStream>) -> Option<Value> {
    let mut lines = (&mut *stream).lines();
    let first = lines.next_line().await.ok()??;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(": ") {
        headers.insert(name.to_lowercase(), value.to_owned());
    }
    let mut body = vec![0; headers.get("content-length")?.parse().ok()?];
    stream.read_exact(&mut body).await.ok()?;
    let text = String::from_utf8(body).ok()?;
    let body: Value = serde_json::from_str(&text).ok()?;
    Some(
        json!({ "target": first.split(' ').nth(1), "headers": headers, "body": body, "text": text }),
    )
}
