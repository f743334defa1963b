//! Reads `functions.txt`, and works out each line's variants.

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    In,
    Out,
    Both,
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub kind: &'static str,
    pub direction: Direction,
    /// For an array, what gives its length, which may be nothing.
    pub length: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Blocking,
    Started,
    Persistent,
}

#[derive(Clone)]
pub struct Function {
    /// With `MPI_`, but without the `_c` of a large variant.
    pub stem: String,
    pub chapter: &'static str,
    pub parameters: Vec<Parameter>,
    pub is_large: bool,
    /// `None` if it has only one.
    pub form: Option<Form>,
    /// The name on its line.
    pub line: &'static str,
    options: Vec<&'static str>,
}

impl Parameter {
    fn parse(text: &'static str) -> Self {
        let (name, kind) = text.split_once(' ').expect("a name and a kind");
        let (direction, kind) = match kind.split_at(1) {
            (">", kind) => (Direction::Out, kind),
            ("&", kind) => (Direction::Both, kind),
            _ => (Direction::In, kind),
        };
        let array = kind.strip_suffix(']').and_then(|kind| kind.split_once('['));
        let (kind, length) = array.map_or((kind, None), |(kind, length)| (kind, Some(length)));
        Self { name, kind, direction, length }
    }

    pub fn is_input(&self) -> bool {
        self.direction == Direction::In
    }

    pub fn is_single_input(&self) -> bool {
        self.is_input() && self.length.is_none()
    }

    pub fn is_callback(&self) -> bool {
        self.kind.ends_with("_function")
    }

    pub fn is_status(&self) -> bool {
        matches!(self.kind, "Status" | "Fint" | "F08_status")
    }

    /// Whether it is C's command line, which Fortran and the implementation do without.
    pub fn is_command_line(&self, function: &Function) -> bool {
        matches!(self.name, "argc" | "argv") && function.missing().is_none()
    }
}

impl Function {
    pub fn name(&self) -> String {
        format!("{}{}", self.stem, if self.is_large { "_c" } else { "" })
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.contains(&option)
    }

    fn option(&self, mark: &str) -> Option<&'static str> {
        self.options.iter().find_map(|option| option.strip_prefix(mark))
    }

    /// The kind of its result, unless that is an error code.
    pub fn result(&self) -> Option<&'static str> {
        self.option("->")
    }

    pub fn implementation(&self) -> String {
        self.option("=").unwrap_or(self.line).to_lowercase()
    }

    /// Its chapter, if that is not implemented.
    pub fn missing(&self) -> Option<&'static str> {
        self.chapter.strip_prefix("missing: ")
    }

    /// The communicator whose handler gets its errors.
    pub fn communicator(&self) -> Option<&Parameter> {
        self.parameters.iter().find(|parameter| parameter.kind == "Comm" && parameter.is_input())
    }

    /// The C type of a kind, without any `*`.
    pub fn c_type(&self, kind: &str) -> String {
        match (kind, self.is_large) {
            ("int" | "flag" | "index" | "weight" | "room", _) | ("size" | "shift", false) => "int".into(),
            ("count", _) | ("size" | "bytes", true) => "MPI_Count".into(),
            ("aint" | "shift" | "bytes", _) => "MPI_Aint".into(),
            ("offset", _) => "MPI_Offset".into(),
            ("double" | "void", _) => kind.into(),
            ("User_function" | "Datarep_conversion_function", true) => format!("MPI_{kind}_c"),
            _ => format!("MPI_{kind}"),
        }
    }

    fn in_form(&self, form: Form) -> Self {
        let mut parameters = self.parameters.clone();
        parameters.retain(|parameter| parameter.kind != "Status");
        if form == Form::Persistent && self.chapter == "collectives" {
            parameters.push(Parameter::parse("info Info"));
        }
        parameters.push(Parameter::parse("request >Request"));
        let stem = match form {
            Form::Persistent => format!("{}_init", self.stem),
            _ => format!("MPI_I{}", self.line.to_lowercase()),
        };
        Self { stem, parameters, form: Some(form), ..self.clone() }
    }

    fn variants(self) -> Vec<Self> {
        let forms = [("+started", Form::Started), ("+persistent", Form::Persistent)];
        let others = forms.iter().filter(|(option, _)| self.has(option)).map(|&(_, form)| self.in_form(form));
        let mut all: Vec<_> = [self.clone()].into_iter().chain(others).collect();
        if self.has("+large") {
            all.extend(all.clone().into_iter().map(|variant| Self { is_large: true, ..variant }));
        }
        all
    }
}

fn table() -> impl Iterator<Item = Function> {
    crate::rows(include_str!("../functions.txt")).flat_map(|(chapter, row)| {
        let (head, parameters) = row.split_once(':').expect("a colon");
        let mut options: Vec<_> = head.split(' ').collect();
        let line = options.remove(0);
        let parameters = parameters.split(',').map(str::trim).filter(|text| !text.is_empty());
        let short = line.strip_suffix("_c");
        Function {
            stem: format!("MPI{}_{}", if chapter == "extensions" { "X" } else { "" }, short.unwrap_or(line)),
            chapter,
            parameters: parameters.map(Parameter::parse).collect(),
            is_large: short.is_some(),
            form: options.contains(&"+started").then_some(Form::Blocking),
            line,
            options,
        }
        .variants()
    })
}

pub fn all() -> impl Iterator<Item = Function> {
    table().filter(|function| function.chapter != "callbacks")
}

pub fn callbacks() -> impl Iterator<Item = Function> {
    table().filter(|function| function.chapter == "callbacks")
}
