//! An HTTP server on loopback that keeps what is sent to it, and answers as the test says.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Clone, Debug)]
pub struct Received {
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
    pub answered: String,
    pub at: Instant,
}

#[derive(Clone)]
pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<ReceiverState>>,
}

#[derive(Default)]
struct ReceiverState {
    answers: VecDeque<String>,
    pages: BTreeMap<String, String>,
    received: Vec<Received>,
}

impl Receiver {
    /// Answers 204 until told otherwise.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let receiver = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        receiver.answer(&["204 No Content"]);
        let server = receiver.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                server.serve(stream);
            }
        });
        receiver
    }

    /// Each is a status line and perhaps headers, or `hang`. The last one is repeated. A 400 quotes the request's head.
    pub fn answer(&self, answers: &[&str]) {
        self.state.lock().unwrap().answers = answers.iter().map(|&answer| answer.into()).collect();
    }

    /// Answers this path and query with 200 and the JSON, whatever the other answers are.
    pub fn put_page(&self, path: &str, json: &str) {
        self.state.lock().unwrap().pages.insert(path.into(), json.into());
    }

    pub fn received(&self) -> Vec<Received> {
        self.state.lock().unwrap().received.clone()
    }

    /// Frees what it has kept.
    pub fn forget(&self) {
        self.state.lock().unwrap().received.clear();
    }

    /// The bodies that were accepted, as text.
    pub fn accepted(&self) -> String {
        let accepted = self.received().into_iter().filter(|request| request.answered.starts_with('2'));
        accepted.map(|request| String::from_utf8_lossy(&request.body).into_owned()).collect()
    }

    fn serve(&self, stream: TcpStream) -> Option<()> {
        let mut reader = BufReader::new(stream);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            reader.read_line(&mut head).ok().filter(|&read| read > 0)?;
        }
        let mut slots = [httparse::EMPTY_HEADER; 32];
        let mut request = httparse::Request::new(&mut slots);
        request.parse(head.as_bytes()).ok()?;
        let pairs = request
            .headers
            .iter()
            .map(|header| (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into()));
        let headers: BTreeMap<String, String> = pairs.collect();
        let mut body = vec![0; headers.get("content-length").map_or(Ok(0), |length| length.parse()).ok()?];
        reader.read_exact(&mut body).ok()?;
        let quoted = format!("bad request: {head}");
        let mut state = self.state.lock().unwrap();
        let ReceiverState { answers, pages, received } = &mut *state;
        let page = pages.get(request.path?).cloned();
        let answered = match page {
            Some(_) => "200 OK\r\ncontent-type: application/json".into(),
            None if answers.len() > 1 => answers.pop_front()?,
            None => answers[0].clone(),
        };
        received.push(Received {
            method: request.method?.into(),
            path: request.path?.into(),
            headers,
            body,
            answered: answered.clone(),
            at: Instant::now(),
        });
        if answered == "hang" {
            std::mem::forget(reader);
            return None;
        }
        let reply = if answered.starts_with("400") { quoted } else { page.unwrap_or_default() };
        let length = reply.len();
        write!(reader.get_mut(), "HTTP/1.1 {answered}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{reply}")
            .ok()
    }
}
