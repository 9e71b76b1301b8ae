package workload

// wordBytes is the size of a word with its space.
const wordBytes = 5

// vocabulary has 256 words so common that a tokenizer has a token for each. They
// are of one length, so that they also cost the same where it goes by bytes.
const vocabulary = "" +
	"able also area away back ball band bank base bear beat best bill bird blue boat " +
	"body book born both call camp card care case cash cast cell city club code cold " +
	"come cook cool copy core cost dark data date deal deep desk door down draw drop " +
	"each east easy edge even face fact fair fall farm fast feel feet file fill film " +
	"find fine fire firm fish five flat flow food foot form four free full fund game " +
	"gate gift give goal gold good grow hair half hall hand hard have head hear heat " +
	"help here high hill hold home hope host hour idea iron item join jump keep kind " +
	"king know lake land last late lead left less life lift like line link list live " +
	"load lock long look loss love made mail main make many mark mean meet mile mind " +
	"miss mode moon more most move much name near need news next nice note once only " +
	"open over pack page pair park part pass past path pick plan play pool port post " +
	"pull push race rain rate read real rest rich ride ring rise risk road rock role " +
	"room root rule safe sale same save seat seed send ship shop show side sign site " +
	"size skin slow snow soft some song soon sort star stay step stop such sure take " +
	"talk task team tell term test text this time tool town tree true turn type unit " +
	"very view wait walk wall want week well west wide wind wood word work year zone "
