"""Function words: articles, pronouns, prepositions, conjunctions, auxiliaries and question words.

They are indexed like any other word. These lists only steer queries, so they can change without reindexing.
"""

# Without "us": far more queries mean the country.
_ENGLISH = """
a an the this that these those each any all both some such no other own same few more most
i me my myself we our ours ourselves you your yours yourself yourselves he him his himself she her hers herself
it its itself they them their theirs themselves what which who whom whose when where why how there here
am is are was were be been being have has had having do does did doing can could will would shall should
about above after against at before below between by down during for from in into of off on out over through to
under until up with and but or nor if because as while than so then once again further not only too very just now
i'm i've i'd i'll we're we've we'll you're you've you'd you'll they're they've isn't aren't wasn't weren't don't
doesn't didn't hasn't haven't hadn't can't couldn't won't wouldn't shouldn't
"""

_DUTCH = """
de het een deze die dit dat ik me mij mijn je jij jou jouw u uw hij hem zijn zij ze haar wij we ons onze jullie hun
zich men wie wat waar wanneer waarom hoe welk welke ben bent is was waren geweest heb hebt heeft hebben had hadden
word wordt worden werd werden kan kunnen kon zal zullen zou moet aan bij door in met na naar om onder op over tegen
te tot uit van voor zonder en of maar want dus als dan omdat toen niet geen ook nog al er hier daar nu zo
"""

STOP_WORDS = {
    "english": _ENGLISH,
    "porter": _ENGLISH,
    "dutch": _DUTCH,
    "dutch_porter": _DUTCH,
    "german": """
        der die das des dem den ein eine einer eines einem einen kein keine dieser diese dieses diesem diesen
        ich mich mir mein meine du dich dir dein deine er ihn ihm sein seine seiner seinem seinen sie ihr ihre ihrer
        ihrem ihren ihnen es wir uns unser unsere euch sich man wer wen wem wessen was wann wo warum wie welche
        welcher welches welchem welchen bin bist ist sind war waren gewesen habe hast hat haben hatte hatten wird
        werden wurde wurden worden kann können konnte muss soll an am auf aus bei beim bis durch für gegen in im ins
        mit nach ohne über um unter von vom vor während zu zum zur zwischen und oder aber denn dass ob wenn weil als
        nicht auch nur noch so sehr da dann hier
    """,
    "french": """
        le la les l un une des du de d au aux ce cet cette ces je me moi tu te toi il elle on nous vous ils elles se
        lui leur leurs eux y en mon ma mes ta tes sa son ses notre nos votre vos qui que quoi dont où quand comment
        pourquoi quel quelle quels quelles suis es est sommes êtes sont était étaient être sera ai as a avons avez
        ont avait avaient avoir à avec chez dans entre par pour sans sous sur vers et ou mais donc ni si comme ne pas
        plus très aussi c'est qu'est qu'il n'est d'un d'une
    """,
    "spanish": """
        el la lo los las un una unos unas al del este esta esto estos estas ese esa eso yo me mi mis tú te tus él
        ella ellos ellas le les se su sus nos nosotros nuestro nuestra usted qué quién cuál cuáles cuándo dónde cómo
        cuánto cuántos cuántas soy eres es somos son era eran fue fueron ser está están estaba estar he ha han hay
        había a ante con contra de desde durante en entre hacia hasta para por sin sobre y e o u pero ni si porque
        no muy más también ya
    """,
    "italian": """
        il lo la i gli le un uno una questo questa questi queste quello quella io mi me tu ti te lui lei noi ci voi
        vi loro si ne mio mia tuo tua suo sua suoi sue nostro che chi cui quale quali quando dove come perché quanto
        sono è siamo era erano fu essere ho hai ha abbiamo hanno aveva avere di del dello della dei degli delle a al
        allo alla ai agli alle da dal dalla dai in nel nello nella nei nelle con su sul sulla per tra fra e ed o ma
        se non più anche molto
    """,
    "portuguese": """
        o a os as um uma uns umas este esta isto esse essa isso aquele aquela eu me tu te ele ela eles elas nós você
        se lhe meu minha seu sua seus suas nosso nossa que quem qual quais quando onde como porque quanto sou é somos
        era eram foi foram ser está estão estar tem têm tinha ter há de do da dos das em no na nos nas ao aos por
        pelo pela para com sem sobre entre até e ou mas nem não mais muito também já
    """,
    "russian": """
        я меня мне ты тебя тебе он его ему она её ей оно мы нас нам вы вас вам они их им себя свой мой наш этот эта
        это эти тот та то те весь все кто что какой какая какие который которая которые где когда как почему сколько
        быть был была было были будет есть в во на с со к у о об от до из за по под над при для без через между и а
        но или если чтобы чем не ни ли же бы да нет так там тут уже ещё только тоже очень
    """,
    "swedish": """
        en ett den det de denna detta dessa jag mig min du dig din han honom hans hon henne hennes vi oss ni dem
        deras sig sin sitt sina vem vad vilken vilket vilka när var hur varför är varit vara har hade ha blir blev
        kan ska skulle av efter från för i med mellan mot om på till under ur utan vid över och eller men att som
        än inte så här där
    """,
    "danish": """
        en et den det de denne dette disse jeg mig min du dig din han ham hans hun hende hendes vi os dem deres sig
        sin hvem hvad hvilken hvor hvornår hvordan hvorfor er var været være har havde have bliver blev kan skal vil
        af efter fra for i med mellem mod om på til under uden ved over og eller men at som hvis end ikke så her der
    """,
    "norwegian": """
        en ei et den det de denne dette disse jeg meg min du deg din han ham hans hun henne hennes vi oss dere dem
        deres seg sin hvem hva hvilken hvor når hvordan hvorfor er var vært være har hadde ha blir ble kan skal vil
        av etter fra for i med mellom mot om på til under uten ved over og eller men at å som hvis enn ikke så her der
    """,
    "finnish": """
        minä sinä hän me te he se ne tämä tuo nämä sen sitä hänen joka jotka mikä mitä kuka missä milloin miten miksi
        olen olet on olemme ovat oli olivat olla ollut ei en ja tai mutta että jos kun koska kuin sekä myös niin vain
    """,
    "polish": """
        ja ty on ona ono my wy oni się jego jej ich ten ta to te tym tego kto co który która które gdzie kiedy jak
        dlaczego jest są był była było były być w we na z ze do od o po przez przy dla za pod nad bez i a oraz lub
        albo ale że czy nie tak już tylko
    """,
    "turkish": """
        bir bu şu o ben sen biz siz onlar ne kim hangi nerede nasıl neden kaç ve veya ya ama ile için gibi kadar
        göre de da ki mi mu değil daha çok en her olan olarak
    """,
    "arabic": """
        في من إلى على عن مع بين حتى هذا هذه ذلك تلك الذي التي الذين هو هي هم أنا نحن ما ماذا متى أين كيف لماذا كم هل
        كان كانت يكون و أو ثم لكن أن إذا لا لم لن قد كل
    """,
    "hindi": """
        का की के को में से पर ने तक और या लेकिन कि यह वह ये वे इस उस मैं हम आप जो क्या कौन कब कहाँ कैसे क्यों है हैं
        था थी थे हो एक भी ही तो नहीं लिए
    """,
}
